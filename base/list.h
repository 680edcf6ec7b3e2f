/* A circular list whose links are embedded in its items. The head is a link too. */
#ifndef PZ_BASE_LIST_H
#define PZ_BASE_LIST_H

#include <stdbool.h>

struct pz_list {
    struct pz_list *next, *previous;
};

static inline void pz_list_init(struct pz_list *link)
{
    link->next = link->previous = link;
}

/* For an item: whether it is on no list. */
static inline bool pz_list_is_empty(const struct pz_list *link)
{
    return link->next == link;
}

/* Harmless for an item that is on no list. */
static inline void pz_list_remove(struct pz_list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    pz_list_init(link);
}

static inline void pz_list_push_front(struct pz_list *head, struct pz_list *link)
{
    link->next = head->next;
    link->previous = head;
    head->next->previous = link;
    head->next = link;
}

static inline void pz_list_push_back(struct pz_list *head, struct pz_list *link)
{
    pz_list_push_front(head->previous, link);
}

#endif

#include "fs/directory_prefetch.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/wait.h"
#include "sched/sched.h"

enum {
    WATCHED = 16,   /* directories; more than the depth of a usual `find` */
    STEPS_MIN = 4,  /* names asked for in one directory, before that counts as a walk */
    WIDTH_MAX = 16, /* lookups at once; one program cannot consume answers any faster */
    /* These two keep the answers few enough to be cached still when they are wanted. */
    AHEAD_EACH = 8,   /* names ahead of the program, for each lookup that may run at once */
    LOOKUPS_MAX = 32, /* below one of those names */
    IDLE_MS = 1000,   /* after which a program is taken to have stopped */
};

/* A directory in which programs have lately listed groups. */
struct watched {
    uint64_t inode, steps, used;
};

/* One program's way through one directory. Only one is followed at a time. */
struct walk {
    struct pz_node *latest; /* what the program asked for last; NULL if there is no walk */
    uint64_t stepped_ms;
    bool listing_begun;
    struct pz_name *names; /* of groups, copied so that an abandoned walk holds no file open */
    size_t count, position, next; /* the last two: of `latest`, and of the next to look up */
};

struct pz_directory_prefetch {
    struct pz_task task;
    struct pz_tree *tree;
    struct pz_sched *sched;
    unsigned width;
    atomic_bool stopping;
    _Atomic uint64_t json_wanted_ms; /* when a program last asked for a NAME.json */

    pthread_mutex_t lock; /* for the rest */
    unsigned running;     /* lookups */
    uint64_t notices;
    struct watched watched[WATCHED];
    struct walk walk;
};

static void end_walk(struct walk *walk)
{
    for (size_t i = 0; i < walk->count; i++)
        free((char *)walk->names[i].text);
    free(walk->names);
    PZ_DROP(walk->latest);
    *walk = (struct walk){0};
}

/* A plain `find` takes no sizes, and so has no use for the files. */
static bool is_wanted(const struct pz_directory_prefetch *prefetch, struct pz_name name)
{
    return name.kind == PZ_NODE_GROUP || (name.is_slow && name.view == PZ_VIEW_JSON &&
                                          pz_now_ms() - prefetch->json_wanted_ms < IDLE_MS);
}

static void look_up(struct pz_directory_prefetch *prefetch, struct pz_node *directory,
                    const char *name, unsigned *lookups)
{
    struct pz_node *node = NULL;
    struct pz_directory *names = NULL;
    struct pz_error ignored;

    ++*lookups;
    if (pz_tree_lookup(prefetch->tree, directory, name, &node, &ignored) == PZ_OK &&
        node->kind == PZ_NODE_GROUP &&
        pz_directory_open(prefetch->tree, node, &names, &ignored) == PZ_OK) {
        for (uint64_t i = 0; i < pz_directory_count(names) && *lookups < LOOKUPS_MAX; i++) {
            struct pz_name inner = pz_directory_name(names, i);
            if (is_wanted(prefetch, inner))
                look_up(prefetch, node, inner.text, lookups);
        }
    }
    pz_directory_close(names);
    PZ_DROP(node);
}

/* Sets `names` and `count`. After a failure they are fewer, or none. */
static void list_groups(struct pz_tree *tree, struct pz_node *node, struct walk *out)
{
    struct pz_directory *directory;
    struct pz_error ignored;

    if (pz_directory_open(tree, node, &directory, &ignored) != PZ_OK)
        return;
    out->names = calloc(pz_directory_count(directory) + 1, sizeof *out->names);
    for (uint64_t i = 0; out->names && i < pz_directory_count(directory); i++) {
        struct pz_name name = pz_directory_name(directory, i);
        if (name.kind == PZ_NODE_GROUP && (name.text = strdup(name.text)))
            out->names[out->count++] = name;
    }
    pz_directory_close(directory);
}

/* Finds the program's place. One that goes in another order than the listing's ends the walk. */
static void follow(struct walk *walk)
{
    while (walk->position < walk->count &&
           strcmp(walk->names[walk->position].text, walk->latest->name) != 0)
        walk->position++;
    walk->next = pz_max(walk->next, walk->position + 1);
    if (walk->next >= walk->count)
        end_walk(walk);
}

static bool may_go_on(const struct pz_directory_prefetch *prefetch)
{
    const struct walk *walk = &prefetch->walk;

    return walk->latest && walk->next < walk->count && prefetch->running < prefetch->width &&
           walk->next - walk->position <= (size_t)AHEAD_EACH * prefetch->width &&
           !prefetch->stopping;
}

/* This and the next are called with the lock held, and release it while they work. */
static void begin_walk(struct pz_directory_prefetch *prefetch)
{
    struct walk *walk = &prefetch->walk, listed = {.listing_begun = true};
    struct pz_node *directory = PZ_HOLD(walk->latest->parent);

    walk->listing_begun = true;
    pthread_mutex_unlock(&prefetch->lock);
    list_groups(prefetch->tree, directory, &listed);
    pthread_mutex_lock(&prefetch->lock);
    /* If the listing was slow, another walk may have begun. */
    if (walk->latest && !walk->names && walk->latest->parent->inode == directory->inode) {
        listed.latest = walk->latest;
        listed.stepped_ms = walk->stepped_ms;
        *walk = listed;
        follow(walk);
    } else {
        end_walk(&listed);
    }
    PZ_DROP(directory);
}

static void look_up_next(struct pz_directory_prefetch *prefetch)
{
    struct walk *walk = &prefetch->walk;
    struct pz_name name = walk->names[walk->next++];
    char *text = strdup(name.text);
    if (!text)
        return;

    struct pz_node *directory = PZ_HOLD(walk->latest->parent);
    prefetch->running++;
    if (may_go_on(prefetch))
        pz_sched_submit(prefetch->sched, &prefetch->task);
    pthread_mutex_unlock(&prefetch->lock);
    look_up(prefetch, directory, text, &(unsigned){0});
    PZ_DROP(directory);
    free(text);
    pthread_mutex_lock(&prefetch->lock);
    prefetch->running--;
}

static bool is_stopping(void *prefetch)
{
    return ((struct pz_directory_prefetch *)prefetch)->stopping;
}

static void run(struct pz_task *task)
{
    struct pz_directory_prefetch *prefetch = PZ_CONTAINER(task, struct pz_directory_prefetch, task);

    pz_set_interrupt_check(is_stopping, prefetch);
    pthread_mutex_lock(&prefetch->lock);
    if (prefetch->walk.latest && !prefetch->walk.listing_begun)
        begin_walk(prefetch);
    while (may_go_on(prefetch)) {
        look_up_next(prefetch);
        if (pz_sched_should_yield(prefetch->sched, task)) {
            pz_sched_submit(prefetch->sched, task);
            break;
        }
    }
    pthread_mutex_unlock(&prefetch->lock);
    pz_set_interrupt_check(NULL, NULL);
}

struct pz_directory_prefetch *pz_directory_prefetch_new(struct pz_tree *tree)
{
    struct pz_directory_prefetch *prefetch = calloc(1, sizeof *prefetch);

    if (!prefetch)
        return NULL;
    prefetch->task = (struct pz_task){.run = run, .priority = PZ_PRIORITY_AHEAD};
    prefetch->tree = tree;
    prefetch->sched = pz_tree_catalog(tree)->sched;
    prefetch->width = (unsigned)pz_min(pz_sched_threads(prefetch->sched), WIDTH_MAX);
    pthread_mutex_init(&prefetch->lock, NULL);
    return prefetch;
}

void pz_directory_prefetch_free(struct pz_directory_prefetch *prefetch)
{
    if (!prefetch)
        return;
    prefetch->stopping = true;
    pz_sched_finish(prefetch->sched, &prefetch->task);
    end_walk(&prefetch->walk);
    pthread_mutex_destroy(&prefetch->lock);
    free(prefetch);
}

/* Returns the steps taken in this directory. A new one replaces the least recently used. */
static uint64_t count_step(struct pz_directory_prefetch *prefetch, uint64_t inode)
{
    struct watched *found = prefetch->watched;

    for (struct watched *at = found; at < prefetch->watched + WATCHED; at++)
        if (found->inode != inode && (at->inode == inode || at->used < found->used))
            found = at;
    *found =
        (struct watched){inode, found->inode == inode ? found->steps + 1 : 1, ++prefetch->notices};
    return found->steps;
}

void pz_directory_prefetch_notice(struct pz_directory_prefetch *prefetch, struct pz_node *node)
{
    struct walk *walk = &prefetch->walk;
    bool is_json = node->kind == PZ_NODE_VIEW && node->view == PZ_VIEW_JSON;

    if (is_json) /* the catalog itself fetches those of one group in bulk */
        prefetch->json_wanted_ms = pz_now_ms();
    if (node->kind != PZ_NODE_GROUP || !node->parent)
        return;
    pthread_mutex_lock(&prefetch->lock);
    uint64_t steps = count_step(prefetch, node->parent->inode), now = pz_now_ms();

    bool goes_on = walk->latest && walk->latest->parent->inode == node->parent->inode;
    if (!goes_on && now - walk->stepped_ms > IDLE_MS)
        end_walk(walk);
    /* Each walk lists its directory, so a program that cannot be followed gets ever fewer. */
    if (goes_on || (!walk->latest && steps >= STEPS_MIN && (steps & (steps - 1)) == 0)) {
        PZ_DROP(walk->latest);
        walk->latest = PZ_HOLD(node);
        walk->stepped_ms = now;
        if (walk->names)
            follow(walk);
        /* Waking the task for half of its distance at a time saves context switches. */
        if (walk->latest && (!walk->listing_begun ||
                             (may_go_on(prefetch) && walk->next - walk->position <=
                                                         (size_t)AHEAD_EACH * prefetch->width / 2)))
            pz_sched_submit(prefetch->sched, &prefetch->task);
    }
    pthread_mutex_unlock(&prefetch->lock);
}

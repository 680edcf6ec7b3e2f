/* The nodes that the kernel holds ids for. */
#include <malloc.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/wait.h"
#include "fs/fuse/session.h"

/*
 * The kernel keeps names until memory is short, and selections can make any number of them. This
 * many cost the daemon about 6 MiB. They are pruned in steps, so as not to wake a thread for each.
 */
enum { LEAVES_MAX = 24 * 1024, PRUNE_STEP = 1024 };
/* For so long after a walker has read names, there is room for the 100,000 that it reads ahead. */
enum { WALK_MS = 2000, WALK_LEAVES_MAX = 128 * 1024 };
/* Names pile up while a huge directory is read. As they go, the heap is given back in such steps.
 */
enum { TRIM_STEP = 8 * 1024 };

struct inode {
    struct pz_table_link by_name;
    struct pz_list leaf;
    struct pz_node *node;
    struct pz_number *number;
    fuse_ino_t parent;
    uint64_t lookups;
};

static struct inode *inode_of(fuse_ino_t id)
{
    return (struct inode *)(uintptr_t)id;
}

void pz_inodes_init(struct pz_inodes *inodes, struct pz_node *root)
{
    *inodes = (struct pz_inodes){.lock = PTHREAD_MUTEX_INITIALIZER, .root = root};
    pz_list_init(&inodes->leaves);
    pz_numbers_init(&inodes->numbers);
}

static void inode_free(struct pz_table_link *link)
{
    struct inode *inode = PZ_CONTAINER(link, struct inode, by_name);

    PZ_DROP(inode->node);
    free(inode);
}

void pz_inodes_clear(struct pz_inodes *inodes)
{
    pz_table_clear(&inodes->known, inode_free);
    pz_numbers_clear(&inodes->numbers);
    PZ_DROP(inodes->root);
}

struct pz_node *pz_inodes_node(struct pz_inodes *inodes, fuse_ino_t id)
{
    return id == FUSE_ROOT_ID ? inodes->root : inode_of(id)->node;
}

static struct inode *find(struct pz_inodes *inodes, const struct pz_node *node, uint64_t hash)
{
    PZ_TABLE_EACH (link, &inodes->known, hash) {
        struct inode *inode = PZ_CONTAINER(link, struct inode, by_name);
        const struct pz_node *known = inode->node;
        if (known->parent == node->parent && known->kind == node->kind &&
            known->stamp == node->stamp && known->identity == node->identity &&
            strcmp(known->name, node->name) == 0)
            return inode;
    }
    return NULL;
}

static struct inode *add(struct pz_inodes *inodes, struct pz_node *node, uint64_t hash)
{
    struct inode *inode = calloc(1, sizeof *inode);

    if (!inode ||
        !(inode->number = pz_numbers_get(&inodes->numbers, node->identity, node->links > 1))) {
        free(inode);
        return NULL;
    }
    inode->node = PZ_HOLD(node);
    pz_list_init(&inode->leaf);
    pz_table_add(&inodes->known, &inode->by_name, hash);
    return inode;
}

static void unlist(struct pz_inodes *inodes, struct inode *inode)
{
    inodes->leaf_count -= !pz_list_is_empty(&inode->leaf);
    pz_list_remove(&inode->leaf);
}

static size_t leaves_max(const struct pz_inodes *inodes)
{
    return inodes->walked_ms && pz_now_ms() - inodes->walked_ms < WALK_MS ? WALK_LEAVES_MAX
                                                                          : LEAVES_MAX;
}

fuse_ino_t pz_inodes_remember(struct pz_mount *mount, fuse_ino_t parent, struct pz_node *node)
{
    struct pz_inodes *inodes = &mount->inodes;
    uint64_t hash = node->inode ^ node->stamp;

    pthread_mutex_lock(&inodes->lock);
    struct inode *inode = find(inodes, node, hash);
    if (inode || (inode = add(inodes, node, hash))) {
        inode->lookups++;
        inode->parent = parent;
        unlist(inodes, inode);
    }
    /* Directories stay, since dropping one would break getcwd() in it. */
    if (inode && !pz_node_is_directory(node)) {
        pz_list_push_front(&inodes->leaves, &inode->leaf);
        if (++inodes->leaf_count >= leaves_max(inodes) + PRUNE_STEP && !inodes->pruning) {
            inodes->pruning = true;
            sem_post(&mount->wakeup);
        }
    }
    pthread_mutex_unlock(&inodes->lock);
    return (uintptr_t)inode;
}

void pz_inodes_forget(struct pz_inodes *inodes, fuse_ino_t id, uint64_t lookups)
{
    if (id == FUSE_ROOT_ID)
        return;

    struct inode *inode = inode_of(id);
    pthread_mutex_lock(&inodes->lock);
    bool is_last = (inode->lookups -= lookups) == 0;
    inodes->most_known = pz_max(inodes->most_known, inodes->known.count);
    bool has_shrunk = inodes->most_known - inodes->known.count >= TRIM_STEP;
    if (has_shrunk)
        inodes->most_known = 0;
    if (is_last) {
        unlist(inodes, inode);
        pz_table_remove(&inodes->known, &inode->by_name);
        pz_numbers_put(&inodes->numbers, inode->number);
    }
    pthread_mutex_unlock(&inodes->lock);
    if (is_last)
        inode_free(&inode->by_name);
    if (has_shrunk)
        malloc_trim(0);
}

uint32_t pz_inodes_number(struct pz_inodes *inodes, uint64_t identity)
{
    if (identity == inodes->root->identity)
        return PZ_NUMBER_ROOT;

    pthread_mutex_lock(&inodes->lock);
    struct pz_number *number = pz_numbers_get(&inodes->numbers, identity, false);
    uint32_t value = number ? number->value : 0;
    if (number)
        pz_numbers_put(&inodes->numbers, number);
    pthread_mutex_unlock(&inodes->lock);
    return value;
}

void pz_inodes_prune(struct pz_mount *mount)
{
    struct pz_inodes *inodes = &mount->inodes;

    pthread_mutex_lock(&inodes->lock);
    while (inodes->leaf_count > leaves_max(inodes) && !mount->stopping) {
        struct inode *inode = PZ_CONTAINER(inodes->leaves.previous, struct inode, leaf);
        struct pz_node *node = PZ_HOLD(inode->node);
        fuse_ino_t parent = inode->parent;

        unlist(inodes, inode);
        pthread_mutex_unlock(&inodes->lock);
        /* The kernel answers with a forget, at once or when the file is closed. */
        fuse_lowlevel_notify_inval_entry(mount->session, parent, node->name, strlen(node->name));
        PZ_DROP(node);
        pthread_mutex_lock(&inodes->lock);
    }
    inodes->pruning = false;
    pthread_mutex_unlock(&inodes->lock);
}

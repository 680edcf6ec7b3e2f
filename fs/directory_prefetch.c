#include "fs/directory_prefetch.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/wait.h"

enum {
    TRAILS = 16,
    STEPS_MIN = 4, /* in one directory, before they count as a walk */
    SCOUTS_MAX = 16,
    LEAD_PER_SCOUT = 8,
    VISITS_MAX = 32, /* below one name, so that what was found is still remembered when wanted */
    PATIENCE_MS = 1000,
};

/* A directory in which a program has been asking for slow names. */
struct trail {
    uint64_t inode, steps, used;
};

/* Scouts follow one walker through one directory at a time. */
struct trip {
    struct pz_node *latest;     /* what the walker asked for last; NULL between trips */
    struct pz_directory *names; /* NULL until the first scout has listed them */
    uint64_t walker, next;      /* positions in them */
    unsigned lead;              /* the slow names between the two */
    uint64_t stepped_ms;
    bool over;
};

struct pz_directory_prefetch {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct pz_tree *tree;
    unsigned most, running;
    atomic_bool stopping;
    _Atomic uint64_t described_ms; /* when a program last wanted a NAME.json */
    uint64_t notices;
    struct trail trails[TRAILS];
    struct trip trip;
};

struct pz_directory_prefetch *pz_directory_prefetch_new(struct pz_tree *tree)
{
    struct pz_directory_prefetch *scouts = calloc(1, sizeof *scouts);

    if (!scouts)
        return NULL;
    pthread_mutex_init(&scouts->lock, NULL);
    pthread_cond_init(&scouts->changed, NULL);
    scouts->tree = tree;
    scouts->most = (unsigned)pz_min(pz_cache_threads(pz_tree_catalog(tree)->cache), SCOUTS_MAX);
    return scouts;
}

void pz_directory_prefetch_free(struct pz_directory_prefetch *scouts)
{
    if (!scouts)
        return;
    pthread_mutex_lock(&scouts->lock);
    scouts->stopping = true;
    pthread_cond_broadcast(&scouts->changed);
    while (scouts->running)
        pthread_cond_wait(&scouts->changed, &scouts->lock);
    pthread_mutex_unlock(&scouts->lock);
    pthread_cond_destroy(&scouts->changed);
    pthread_mutex_destroy(&scouts->lock);
    free(scouts);
}

static bool is_worth_a_look(const struct pz_directory_prefetch *scouts, struct pz_name name)
{
    return name.kind == PZ_NODE_GROUP ||
           (name.is_slow && pz_now_ms() - scouts->described_ms < PATIENCE_MS);
}

static void visit(struct pz_directory_prefetch *scouts, struct pz_node *directory, const char *name,
                  unsigned *visits)
{
    struct pz_node *node = NULL;
    struct pz_directory *names = NULL;
    struct pz_error ignored;

    ++*visits;
    if (pz_tree_lookup(scouts->tree, directory, name, &node, &ignored) == PZ_OK &&
        node->kind == PZ_NODE_GROUP &&
        pz_directory_open(scouts->tree, node, &names, &ignored) == PZ_OK) {
        for (uint64_t i = 0; i < pz_directory_count(names) && *visits < VISITS_MAX; i++) {
            struct pz_name inner = pz_directory_name(names, i);
            if (is_worth_a_look(scouts, inner))
                visit(scouts, node, inner.text, visits);
        }
    }
    pz_directory_close(names);
    PZ_DROP(node);
}

/* Finds the walker's place. One that goes in another order than the listing's ends the trip. */
static void follow(struct pz_directory_prefetch *scouts)
{
    struct trip *trip = &scouts->trip;
    uint64_t count = pz_directory_count(trip->names);

    for (; trip->walker < count; trip->walker++) {
        struct pz_name name = pz_directory_name(trip->names, trip->walker);
        if (strcmp(name.text, trip->latest->name) == 0)
            break;
        trip->lead -= trip->lead > 0 && is_worth_a_look(scouts, name);
    }
    if (trip->next <= trip->walker) {
        trip->next = trip->walker + 1;
        trip->lead = 0;
    }
    trip->over |= trip->next >= count;
}

/* Called and left with the lock held. */
static void run_ahead(struct pz_directory_prefetch *scouts)
{
    struct trip *trip = &scouts->trip;

    while (!trip->over && !scouts->stopping) {
        if (trip->lead >= LEAD_PER_SCOUT * scouts->most) {
            pz_wait(&scouts->changed, &scouts->lock);
            trip->over |= pz_now_ms() - trip->stepped_ms > PATIENCE_MS;
            continue;
        }
        struct pz_name name = pz_directory_name(trip->names, trip->next++);
        trip->over = trip->next == pz_directory_count(trip->names);
        if (!is_worth_a_look(scouts, name))
            continue;

        struct pz_node *directory = PZ_HOLD(trip->latest->parent);
        unsigned visits = 0;
        trip->lead++;
        pthread_mutex_unlock(&scouts->lock);
        visit(scouts, directory, name.text, &visits);
        PZ_DROP(directory);
        pthread_mutex_lock(&scouts->lock);
    }
}

static void *scout(void *arg);

static bool send_out(struct pz_directory_prefetch *scouts)
{
    pthread_t thread;

    if (pz_start_thread(&thread, scout, scouts) != 0)
        return false;
    pthread_detach(thread);
    scouts->running++;
    return true;
}

/* Called and left with the lock held. */
static void lead_trip(struct pz_directory_prefetch *scouts)
{
    struct pz_node *directory = PZ_HOLD(scouts->trip.latest->parent);
    struct pz_directory *names = NULL;
    struct pz_error ignored;

    pthread_mutex_unlock(&scouts->lock);
    enum pz_status status = pz_directory_open(scouts->tree, directory, &names, &ignored);
    PZ_DROP(directory);
    pthread_mutex_lock(&scouts->lock);
    scouts->trip.names = names;
    scouts->trip.over = status != PZ_OK;
    if (names)
        follow(scouts);
    while (!scouts->trip.over && scouts->running < scouts->most && send_out(scouts))
        continue;
}

static bool is_stopping(void *scouts)
{
    return ((struct pz_directory_prefetch *)scouts)->stopping;
}

static void *scout(void *arg)
{
    struct pz_directory_prefetch *scouts = arg;

    pz_set_interrupt_check(is_stopping, scouts);
    pthread_mutex_lock(&scouts->lock);
    if (!scouts->trip.names)
        lead_trip(scouts);
    run_ahead(scouts);
    if (--scouts->running == 0) {
        pz_directory_close(scouts->trip.names);
        PZ_DROP(scouts->trip.latest);
        scouts->trip = (struct trip){0};
    }
    pthread_cond_broadcast(&scouts->changed);
    pthread_mutex_unlock(&scouts->lock);
    return NULL;
}

static uint64_t count_step(struct pz_directory_prefetch *scouts, uint64_t inode)
{
    struct trail *found = scouts->trails;

    for (struct trail *trail = found; trail < scouts->trails + TRAILS; trail++)
        if (found->inode != inode && (trail->inode == inode || trail->used < found->used))
            found = trail;
    *found = (struct trail){inode, found->inode == inode ? found->steps + 1 : 1, ++scouts->notices};
    return found->steps;
}

void pz_directory_prefetch_notice(struct pz_directory_prefetch *scouts, struct pz_node *node)
{
    struct trip *trip = &scouts->trip;
    bool is_description = node->kind == PZ_NODE_VIEW && node->view == PZ_VIEW_JSON;

    if (!is_description && node->kind != PZ_NODE_GROUP)
        return;
    pthread_mutex_lock(&scouts->lock);
    uint64_t steps = count_step(scouts, node->parent->inode), now = pz_now_ms();
    if (is_description)
        scouts->described_ms = now;

    /* Each trip lists the directory, so a walker that cannot be followed gets ever fewer. */
    bool sets_out = !trip->latest && steps >= STEPS_MIN && (steps & (steps - 1)) == 0;
    if (sets_out ? send_out(scouts)
                 : trip->latest && trip->latest->parent->inode == node->parent->inode) {
        PZ_DROP(trip->latest);
        trip->latest = PZ_HOLD(node);
        trip->stepped_ms = now;
        if (trip->names)
            follow(scouts);
        if (trip->lead <= LEAD_PER_SCOUT * scouts->most / 2)
            pthread_cond_broadcast(&scouts->changed);
    }
    pthread_mutex_unlock(&scouts->lock);
}

#include "formats/hdf5/worker/shared.h"

#include <sys/mman.h>

static struct pz_heartbeat *progress;
static uint8_t *elements;
static size_t element_room;

static void *map(size_t bytes, off_t offset)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, PZ_WORKER_SHARED, offset);
    return memory == MAP_FAILED ? NULL : memory;
}

bool pz_shared_attach(void)
{
    progress = map(sizeof *progress, 0);
    return progress != NULL;
}

void pz_heartbeat_step(void)
{
    progress->steps++;
}

void pz_heartbeat_reading(bool reading)
{
    progress->reading = reading;
}

uint8_t *pz_shared_elements(size_t bytes)
{
    if (bytes > element_room) {
        if (elements)
            munmap(elements, element_room);
        elements = map(bytes, PZ_SHARED_DATA);
        element_room = elements ? bytes : 0;
    }
    return elements;
}

void pz_shared_release(void)
{
    if (elements)
        madvise(elements, element_room, MADV_REMOVE);
}

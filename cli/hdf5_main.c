/* pzfs-hdf5: all that needs libhdf5. pzfs starts it as a worker, and becomes it for `pack`. */
#include <string.h>

#include "base/machine.h"
#include "cli/commands/command.h"
#include "formats/hdf5/client/workers.h"

int main(int argc, char **argv)
{
    pz_machine_unpin();
    if (argc > 1 && strcmp(argv[1], "pack") == 0)
        return pz_command_pack(argc - 1, argv + 1);
    pz_command_ignore_warnings();
    return pz_worker_main(argc, argv);
}

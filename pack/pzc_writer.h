/* Writes `.pzc` files that PhotonZip's own tool reads. */
#ifndef PZ_PACK_PZC_WRITER_H
#define PZ_PACK_PZC_WRITER_H

#include "pack/job.h"

/* Refuses, before anything is read, what PhotonZip could not decode. */
enum pz_status pz_pzc_writer_check(const struct pz_pack_job *job, struct pz_error *err);

/* LC streams. MANS needs the whole array in memory, since one table or index covers it all. */
enum pz_status pz_pzc_write(const struct pz_pack_job *job, struct pz_error *err);

#endif

/* A fuzzer's input as a file. For one thread to call; aborts on failure. */
#ifndef PZ_TESTS_SUPPORT_INPUT_FILE_H
#define PZ_TESTS_SUPPORT_INPUT_FILE_H

#include "store/file.h"

/* Gives a reference. Each call writes a new version of the same file. */
struct pz_file *input_file(const uint8_t *data, size_t size);

#endif

/* The mask generator that leakbench links into every firmware it builds. */
#ifndef LEAKBENCH_H
#define LEAKBENCH_H

#include <stddef.h>
#include <stdint.h>

/*
 * Fresh random bits: ChaCha8 under a key that the host draws for each trace, or zeros with
 * --masks-off. This is compiled C, and is traced like any other code. It may save and overwrite
 * registers in any order, so hardened code calls it while no register holds a share.
 */
uint32_t leakbench_random_word(void);
void leakbench_random_bytes(uint8_t *out, size_t length);

#endif

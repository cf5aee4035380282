/* ML-KEM polynomials in two shares. The rules in ../gadgets/masked/masked.h apply. */
#ifndef MLKEM_MASKED_POLY_H
#define MLKEM_MASKED_POLY_H

#include "../gadgets/masked/masked.h"

enum { MLKEM_N = 256, MLKEM_MESSAGE_WORDS = MLKEM_N / 32 };

/* Coefficient i is share[0][i] + share[1][i] mod q. Each share is in 0..q-1. */
typedef struct {
    _Alignas(uint32_t) int16_t share[2][MLKEM_N];
} masked_poly;

/* The message's 32 bytes are those of share[0] ^ share[1], as they lie in memory. */
typedef struct {
    uint32_t share[2][MLKEM_MESSAGE_WORDS];
} masked_message;

/*
 * message = ByteEncode_1(Compress_1(poly)) of FIPS 203: bit i is 1 exactly if coefficient i is in
 * 833..2496. The buffers must not overlap. Draws 248 words.
 */
void masked_poly_tomsg(masked_message *message, const masked_poly *poly);

#endif

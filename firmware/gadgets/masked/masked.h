/*
 * First-order masking with two shares, hardened against every effect of the cortex-m4 model.
 *
 * Call share 0 of all values together "side 0", and share 1 "side 1". Each function keeps these
 * rules, and needs its caller to keep them:
 *
 * 1. Each side, taken as a whole, is independent of the secrets. So code that sees one side may
 *    do anything with it, in any order.
 * 2. Between calls, shares are in memory only: no register, latch, bus or flag holds one. C passes
 *    pointers and never reads, copies or assigns a share, so no compiler can bring two together.
 * 3. Shares on the stack are cleared with masked_wipe before they go out of scope.
 * 4. The two sides never share an aligned 32-bit word.
 *
 * An output may hold anything beforehand, and may be one of the inputs unless stated otherwise.
 * Masks come from leakbench_random_word.
 */
#ifndef MASKED_H
#define MASKED_H

#define MASKED_Q 3329
#define MASKED_Q_BITS 12
#define MASKED_LANES 32 /* coefficients in one bit plane */

#ifndef __ASSEMBLER__

#include <stddef.h>
#include <stdint.h>

/* The value is share[0] ^ share[1]. */
typedef struct {
    uint32_t share[2];
} masked_word;

/* Public constants, to use as operands. */
extern const masked_word masked_zeros, masked_ones;

/* out = a ^ b. */
void masked_xor(masked_word *out, const masked_word *a, const masked_word *b);

/* out = a, under a fresh mask. Draws one word. */
void masked_refresh(masked_word *out, const masked_word *a);

/*
 * out = a & b, under a fresh mask. Draws one word.
 * This multiplies a share of a by the opposite share of b, so their masks must be independent.
 * If in doubt, refresh one of them first.
 */
void masked_and(masked_word *out, const masked_word *a, const masked_word *b);

/*
 * One plane of 32 additions: sum = a ^ b ^ carry, and carry = majority(a, b, carry) under a fresh
 * mask. Draws one word. The mask of carry must be independent of a and b, so start from a
 * refreshed masked_zeros. sum may be a or b, but not carry.
 */
void masked_full_add(masked_word *sum, masked_word *carry, const masked_word *a,
                     const masked_word *b);

/* Copies the shares of a to two separate places. */
void masked_store(uint32_t *share0, uint32_t *share1, const masked_word *a);

/* Zeroes a word-aligned buffer. size is in bytes, and a positive multiple of 4. */
void masked_wipe(void *buffer, size_t size);

/*
 * Transposes 32 shares of one side: bit j of planes[i].share[side] becomes bit i of
 * shares[j] + addend. The other side of planes becomes zero. The buffers must not overlap.
 */
void masked_bitslice(masked_word planes[16], const int16_t shares[MASKED_LANES], uint32_t addend,
                     unsigned side);

/*
 * out[i] = a[i] + b[i] mod q in 0..q-1, on one side; for a in 0..q-1 and b in 0..q.
 * count is even and positive, and the arrays are word-aligned.
 */
void masked_add_side_mod_q(int16_t *out, const int16_t *a, const int16_t *b, size_t count);

/*
 * Gives fresh masks to count values mod q, in place. Bounds and alignment are as above.
 * Draws 4096 / q words for each value on average; how many depends on no mask that is kept.
 */
void masked_refresh_mod_q(int16_t *share0, int16_t *share1, size_t count);

/*
 * From arithmetic to Boolean shares (A2B): bit j of planes[i] becomes bit i of
 * share0[j] + share1[j] mod q, for shares in 0..q-1. Each plane gets a fresh mask of its own.
 * Draws 27 words.
 */
void masked_a2b_mod_q(masked_word planes[MASKED_Q_BITS], const int16_t share0[MASKED_LANES],
                      const int16_t share1[MASKED_LANES]);

#endif
#endif

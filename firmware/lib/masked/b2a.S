/* From Boolean to arithmetic shares mod q. masked.h has the contract. */
#include "hardening.inc"
#include "masked.h"

#if MASKED_SHARES == 2
#define ONES 0x00010001

/* Each register holds two values. A name's digit is the side that the register holds. */
share0  .req r0
share1  .req r1
masks   .req r2
weights .req r3
weight  .req r4
x1      .req r5                     /* the bits that are still to come */
bit1    .req r6
flip1   .req r7                     /* 4095 where bit1 is set */
total   .req r8                     /* the mask plus the bits so far: always uniform mod q */
x0      .req r9
modulus .req r10
gap     .req lr                     /* 4096 - q */

    .set FIRST_WEIGHT, 4            /* offsets from sp, above the zero word */
    .set LAST_MASK, 8
    .set FRAME, 16

/* total += weight * bit mod q. Sets GE from the total and the bit. */
.macro add_weight bit
    mla total, \bit, weight, total
    usub16 scratch, total, modulus
    sel total, scratch, total
.endm

/* total = q - 1 - total, where bit1 is set. */
.macro reflect
    eor total, total, flip1
    mls total, bit1, gap, total
.endm

/*
 * The one-bit conversion of Schneider, Paglialonga, Oder and Güneysu (PKC 2019), chained so that
 * one mask serves all bits of a value. Adding between two reflections subtracts, so each pass adds
 * weight * (bit1 ? 1 - bit0 : bit0). Each step takes a uniform total and the bit of one side.
 * Totals from two steps apart would give both bits away, and must never meet.
 */
begin_function masked_b2a_with_masks
    sub sp, sp, #FRAME
    add scratch, masks, #2 * MASKED_LANES
    str zero, [sp]
    strd weights, scratch, [sp, #FIRST_WEIGHT]
    constant modulus, MASKED_Q * ONES
    movw gap, #4096 - MASKED_Q

1:  ldr x0, [share0]
    ldr total, [masks], #4          /* also keeps x1 from following x0 on the bus */
    ldr x1, [share1]
    ldr weights, [sp, #FIRST_WEIGHT]
    sub bit1, modulus, total
    usub16 scratch, bit1, modulus
    sel bit1, scratch, bit1
    str bit1, [share1], #4          /* -mask mod q */
    ldrh weight, [weights], #2

2:  and bit1, x1, #ONES
    lsr x1, x1, #1
    rsb flip1, bit1, bit1, lsl #12
    add_weight bit1
    reflect
    wipe_flags                      /* GE depends on bit1 */
    wipe                            /* and it is in the shifter and in latch A */
    and scratch, x0, #ONES
    lsr x0, x0, #1
    add_weight scratch
    wipe_accumulator                /* the total from before bit0 was added */
    wipe_flags                      /* GE depends on bit0 */
    wipe                            /* x0 is in the shifter, and its bits may share a mask */
    reflect
    ldrh weight, [weights], #2
    cmp weight, #0
    bne 2b

    store_share total, share0
    add share0, share0, #4
    ldr scratch, [sp, #LAST_MASK]
    cmp masks, scratch
    bne 1b
    add sp, sp, #FRAME
    wipe_accumulator                /* the last total is still in latch C */
end_function masked_b2a_with_masks
#endif

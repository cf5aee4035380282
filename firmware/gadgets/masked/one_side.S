/*
 * Operations on one side of arithmetic shares. masked.h has their contracts.
 * They never see the other side, so they clear only the cells they write and what they leave.
 */
#include "hardening.inc"
#include "masked.h"

planes .req r0
shares .req r1
addend .req r2
target .req lr                      /* this side of planes[0] */
#define ROWS r3, r4, r5, r6, r7, r8, r9, r10

/* Byte k of row j takes bits `low` to `low` + 7 of shares[8 k + j] + addend. */
.macro gather low
    .set row_number, 0
    .irp row, ROWS
    .irp byte, 0, 1, 2, 3
    ldrh scratch, [shares, #2 * (8 * \byte + row_number)]
    add scratch, scratch, addend
    .if \low
    lsr scratch, scratch, #\low
    .endif
    bfi \row, scratch, #8 * \byte, #8
    .endr
    .set row_number, row_number + 1
    .endr
.endm

/* Exchanges the bits of `second` under `pattern` with those of `first` `distance` places up. */
.macro exchange first, second, distance, pattern
    eor scratch, \second, \first, lsr #\distance
    and scratch, scratch, #\pattern
    eor \second, \second, scratch
    eor \first, \first, scratch, lsl #\distance
.endm

/* Transposes the four 8 by 8 bit matrices that lie side by side in the rows. */
.macro transpose
    exchange r3, r4, 1, 0x55555555
    exchange r5, r6, 1, 0x55555555
    exchange r7, r8, 1, 0x55555555
    exchange r9, r10, 1, 0x55555555
    exchange r3, r5, 2, 0x33333333
    exchange r4, r6, 2, 0x33333333
    exchange r7, r9, 2, 0x33333333
    exchange r8, r10, 2, 0x33333333
    exchange r3, r7, 4, 0x0f0f0f0f
    exchange r4, r8, 4, 0x0f0f0f0f
    exchange r5, r9, 4, 0x0f0f0f0f
    exchange r6, r10, 4, 0x0f0f0f0f
.endm

.macro slice_eight_planes low
    gather \low
    transpose
    .set plane, \low
    .irp row, ROWS
    strd zero, zero, [planes, #8 * plane]   /* zeroes the other side, and clears this one's cell */
    str \row, [target, #8 * plane]
    .set plane, plane + 1
    .endr
.endm

begin_function masked_bitslice
    add target, planes, r3, lsl #2
    slice_eight_planes 0
    slice_eight_planes 8
end_function masked_bitslice

/* Each register holds two coefficients. */
left    .req r4
right   .req r5
modulus .req r6

begin_function masked_add_side_mod_q
    movw modulus, #MASKED_Q
    movt modulus, #MASKED_Q
1:  ldr left, [r1], #4
    ldr right, [r2], #4
    add left, left, right           /* below 2 q, so no carry crosses the halves */
    usub16 right, left, modulus     /* sets GE from the share, where the sum reached q */
    sel left, right, left
    store_share left, r0
    add r0, r0, #4
    subs r3, r3, #2
    bhi 1b
    wipe_flags                      /* or the other side's GE would follow this one's */
end_function masked_add_side_mod_q

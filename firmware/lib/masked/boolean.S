/* Operations on Boolean shares. masked.h has their contracts. */
#include "hardening.inc"
#include "masked.h"

/*
 * A name's digit is the side that the register holds; 1 also stands for each later side in turn.
 * Assemblers reserve a1, hence x, y and z.
 */
mask .req r0
x0   .req r1
y0   .req r2
z0   .req r3
x1   .req r8
y1   .req r9
z1   .req r10

/* The arguments move to r4-r7, which outlast draw_mask. */
out     .req r4
a_words .req r5
b_words .req r6
carry   .req r7

/* Moves `at` to the next side's offset in a masked_word. That side finds its registers clear. */
.macro next_side registers:vararg
    .set at, at + 4
    .if at > 4
    .irp register, \registers
    orr.w \register, zero, zero
    .endr
    .endif
.endm

begin_function masked_xor
    mov out, r0
    mov a_words, r1
    mov b_words, r2
    ldr x0, [a_words]
    ldr y0, [b_words]
    eor x0, x0, y0
    store_share x0, out
    .set at, 0
    .rept MASKED_SHARES - 1
    next_side x1, y1
    wipe                            /* the side before is in the latches */
    wipe_load_bus                   /* and on the bus */
    ldr x1, [a_words, #at]
    ldr y1, [b_words, #at]
    eor x1, x1, y1
    store_share x1, out, at
    .endr
end_function masked_xor

#if MASKED_SHARES == 2
begin_function masked_refresh
    mov out, r0
    mov a_words, r1
    draw_mask
    ldr x0, [a_words]
    eor x0, x0, mask
    store_share x0, out
    wipe                            /* side 0 is in the latches */
    wipe_load_bus                   /* and on the bus */
    ldr x1, [a_words, #4]
    eor x1, x1, mask
    store_share x1, out, 4
end_function masked_refresh

begin_function masked_and
    mov out, r0
    mov a_words, r1
    mov b_words, r2
    draw_mask
    ldr x0, [a_words]
    ldr y0, [b_words]
    ldr x1, [a_words, #4]           /* may follow y0, whose mask is independent */
    ldr y1, [b_words, #4]
    wipe_all z0, z1                 /* the product is added to zero */
    xor_product z0, z1, x0, x1, y0, y1, mask
    store_share z0, out
    store_share z1, out, 4
end_function masked_and

/* One side's sum, and the operands of majority(a, b, carry) = a ^ (a ^ b) & (a ^ carry). */
.macro add_side x, y, z, offset
    ldr \z, [a_words, #\offset]     /* z = a */
    ldr \x, [b_words, #\offset]
    ldr \y, [carry, #\offset]
    eor \x, \x, \z                  /* x = a ^ b */
    eor scratch, \x, \y
    eor \y, \y, \z                  /* y = a ^ carry, whose mask is independent of x's */
    store_share scratch, out, \offset
    wipe                            /* this side is in scratch and the latches */
.endm

begin_function masked_full_add
    mov out, r0
    mov carry, r1
    mov a_words, r2
    mov b_words, r3
    draw_mask
    add_side x0, y0, z0, 0
    add_side x1, y1, z1, 4          /* a1 may follow carry0, whose mask is independent */
    xor_product z0, z1, x0, x1, y0, y1, mask
    store_share z0, carry
    store_share z1, carry, 4
end_function masked_full_add
#endif

/* From the array of one side to that of the next: `last` is share1 at first, and `first` share0. */
.macro next_array first, last
    .if at == 8
    sub \first, \last, \first
    .endif
    .if at >= 8
    add \last, \last, \first
    .endif
.endm

begin_function masked_store
    ldr z0, [r2]
    store_share z0, r0
    .set at, 0
    .rept MASKED_SHARES - 1
    next_side z1
    next_array r0, r1
    wipe_load_bus                   /* the side before is on the bus */
    ldr z1, [r2, #at]
    store_share z1, r1
    .endr
end_function masked_store

begin_function masked_load
    ldr z0, [r1]
    store_share z0, r0
    .set at, 0
    .rept MASKED_SHARES - 1
    next_side z1
    next_array r1, r2
    wipe_load_bus                   /* the side before is on the bus */
    ldr z1, [r2]
    store_share z1, r0, at
    .endr
end_function masked_load

begin_function masked_rotate
    mov out, r0
    mov a_words, r1
    ldr x0, [a_words]
    ror x0, x0, r2
    store_share x0, out
    .set at, 0
    .rept MASKED_SHARES - 1
    next_side x1
    wipe                            /* the side before is in the latches */
    wipe_load_bus                   /* and on the bus */
    ldr x1, [a_words, #at]
    ror x1, x1, r2
    store_share x1, out, at
    .endr
end_function masked_rotate

/* Fresh shares tell no more than their sum, so after the refresh the sides may meet. */
begin_function masked_unmask
    mov out, r0
    mov r1, r0
    bl masked_refresh
    ldr x0, [out]
    .set at, 0
    .rept MASKED_SHARES - 1
    .set at, at + 4
    ldr x1, [out, #at]
    str zero, [out, #at]
    eor x0, x0, x1
    .endr
    str x0, [out]
end_function masked_unmask

/* Reads no share, so it needs no clearing. */
    .section .text.masked_wipe, "ax", %progbits
    .global masked_wipe
    .type masked_wipe, %function
masked_wipe:
    movs r2, #0
    b 2f
1:  .irp offset, 0, 4, 8, 12, 16, 20, 24, 28
    str r2, [r0, #\offset]
    .endr
    adds r0, r0, #32
2:  subs r1, r1, #32
    bhs 1b
    adds r1, r1, #32
    beq 4f
3:  subs r1, r1, #4
    str r2, [r0, r1]
    bhi 3b
4:  bx lr
    .size masked_wipe, . - masked_wipe

    .section .rodata.masked_constants, "a", %progbits
    .balign 4
    .global masked_zeros, masked_ones
masked_zeros:
    .space MASKED_WORD_BYTES
masked_ones:
    .word 0xffffffff
    .space MASKED_WORD_BYTES - 4

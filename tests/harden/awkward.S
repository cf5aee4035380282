/* Sound as written, leaky on a Cortex-M4, and full of what an insertion could break.
 *
 * awkward(y, x, selector, carry, addend, mask), with x[2][4] and y[2][4] in Boolean shares:
 * y[i] = x[i] ^ (0x12345678 + addend + carry + 100 * selector), refreshed with the mask. */
    .syntax unified
    .thumb
    .text

sum     .req r6
mask    .req r7

    .macro move_share offset
    ldr r4, [r1, #\offset]
    eor r4, r4, mask
    str r4, [r0, #\offset]
    .endm

    .macro move_both word
    move_share 4 * \word
    move_share 16 + 4 * \word
    .endm

/* A convention of its own: it takes r4 and sum, and keeps r0-r3 and r12. */
add_sum:
    eor r4, r4, sum
    bx lr

/* Steps over the word after its call, and keeps all but r12. */
fetch:
    ldr r12, [lr, #-1]
    add lr, #4
    bx lr

/* Is entered with the address to return to in lr, and keeps r0-r3. */
add_word:
    add sum, r12
    bx lr

    .type awkward, %function
awkward:
    push {r4-r8, lr}
    ldrd sum, mask, [sp, #24]       /* arguments on the stack */
    bl fetch
    .word 0x12340000
    add sum, r12
    ldr r12, =0x5678
    adr lr, 0f
    orr lr, #1
    b add_word
0:    cmp r3, #1                      /* this carry lives across the shares */
    move_both 0
    adc sum, sum, #0

    tbb [pc, r2]
1:  .byte (2f - 1b) / 2, (3f - 1b) / 2
2:  .rept 20                        /* the second case lies just within a byte's reach */
    move_both 1
    .endr
    b 4f
3:  add sum, #100
    move_both 1

4:  cbz r2, 5f                      /* and so does this label */
    .rept 4
    move_both 2
    .endr
5:  cmp r2, #7
    itete ne
    ldrne r4, [r1, #8]
    moveq r4, #0
    ldrne r5, [r1, #24]
    moveq r5, #0
    ittt ne
    strne r4, [r0, #8]
    cmpne r2, r2                    /* which turns off the rest of its block */
    movne r5, #0
    str r5, [r0, #24]

    vldr s2, [r1, #12]              /* two shares, out of the FPU and back */
    vldr s3, [r1, #28]
    vmov r4, r5, d1
    vmov d1, r4, r5
    vstr s2, [r0, #12]

    vldr s0, 7f                     /* reaches 1,020 bytes */
    .rept 40
    move_both 3
    .endr
    vmov r8, s0
    add sum, r8

    movs r12, #12
6:  ldr r4, [r0, r12]
    bl add_sum
    str r4, [r0, r12]
    subs r12, #4
    bpl 6b
    pop {r4-r8, pc}
    .balign 4
7:  .word 0
    .ltorg
    .size awkward, . - awkward

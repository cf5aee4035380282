    .syntax unified
    .thumb
    .text
    .global f
    .type f, %function
f:  movs r3, #0
    ldr r2, [r0]
    ldr r3, [r0, #8]
    ldr r2, [r0, #4] /* LEAK */
    ldr r3, [r0, #8]
    str r3, [r0, #8]
    orr r2, r3, r3
    bx lr
    .size f, . - f

"""Programs whose lanes part and meet. Each takes any values in r0 to r3."""

PARTING = {
    "if and else": """
            push {r4, r5, lr}
            tst r0, #1
            beq 1f
            eor r4, r1, r2
            str r4, [sp, #-4]
            cbz r3, 2f
            mul r4, r4, r3
            b 2f
        1:  add r4, r1, r2, lsl #3
            strb r4, [sp, #-3]
            lsls r5, r0, #30
            bmi.w 2f
            mvn r4, r4
        2:  ldr r5, [sp, #-4]
            eor r0, r4, r5
            pop {r4, r5, pc}
    """,
    "it blocks": """
            cmp r0, r1
            itete hi
            addhi r2, r2, r0
            strls r3, [sp, #-8]
            strdhi r0, r2, [sp, #-8]
            umlalls r2, r3, r0, r1
            lsls r12, r0, #31
            ittt ne
            ldrdne r0, r1, [sp, #-8]
            cmpne r2, r3
            vmovne s0, s1, r2, r3
            ite cs
            strhcs r2, [sp, #-5]
            ldrcc r1, [sp, #-7]
            ldrd r2, r3, [sp, #-8]
            vmov r0, s1
            bx lr
    """,
    "rejection loop": """
            push {r4-r6, lr}
            movs r4, #3
            ldr r5, =1664525
            sub sp, #16
        1:  mla r0, r0, r5, r5
            adds r0, #1
            cmp r0, #0xa0000000
            bhs 1b
            eor r6, r0, r1
            str r6, [sp, r4, lsl #2]
            subs r4, #1
            bne 1b
            ldr r0, [sp, #4]
            add sp, #16
            pop {r4-r6, pc}
    """,
    "indirect calls": """
            push {r4-r6, lr}
            mov r4, r0
            movs r5, #2
        1:  address_of r6, 3f
            and r12, r4, #8
            add r6, r12
            blx r6
            lsrs r4, #1
            subs r5, #1
            bne 1b
            eor r0, r1, r2
            pop {r4-r6, pc}
            .balign 8
        3:  add r1, r2
            rev r2, r1
            bx lr
            nop
            push {r3, lr}
            bl 3b
            subs r1, r1, r3
            pop {r3, pc}
    """,
    "early returns": """
            push {r4, lr}
            bl 1f
            eor r0, r1
            tst r2, #4
            it ne
            blne 1f
            lsls r4, r3, #31
            itt ne
            addne r0, #1
            popne {r4, pc}
            smulbb r0, r0, r2
            ldr r4, [sp], #4
            ldr pc, [sp], #4
        1:  lsrs r0, #1
            it cs
            bxcs lr
            add r1, r0
            b.w 2f
        2:  eors r1, r2
            mov pc, lr
    """,
    "jump tables": """
            and r12, r0, #3
            tbb [pc, r12]
        1:  .byte (2f - 1b) / 2, (3f - 1b) / 2, (4f - 1b) / 2, (2f - 1b) / 2
        2:  adds r1, r2
        3:  eors r1, r3
        4:  and r12, r1, #1
            tbh [pc, r12, lsl #1]
        1:  .short (2f - 1b) / 2, (3f - 1b) / 2
        2:  rbit r1, r1
        3:  and r12, r2, #1
            adr r0, 1f
            ldr pc, [r0, r12, lsl #2]
            .balign 4
        1:  .word 0x08000001 + (2f - origin), 0x08000001 + (3f - origin)
        2:  sub r1, r3
        3:  eor r0, r1, r2
            bx lr
    """,
    "recursion": """
            and r0, r0, #3
        1:  push {r0, lr}
            cbz r0, 2f
            subs r0, #1
            add r1, r2
            bl 1b
        2:  eors r1, r3
            pop {r0, pc}
    """,
    "tables in memory": """
            push {r0-r4}
            and r4, r0, #15
            ldrb r12, [sp, r4]
            and r4, r1, #7
            str r2, [sp, r4]
            ldrsh r3, [sp, r4, lsl #1]
            ldrex r1, [sp, #4]
            strex r0, r3, [sp, #4]
            ldrexb r1, [sp]
            strexb r0, r2, [sp]
            adr r1, 1f
            ldrh r1, [r1, r4]
            udiv r4, r2, r12
            pop {r0-r4}
            bx lr
            .balign 4
        1:  .word 0x12345678, 0x9abcdef0, 0x0ff055aa
    """,
}

"""Unicorn as a Cortex-M4, with the memory map of the bench."""

import capstone
import unicorn
from unicorn import arm_const

from tests.engine.bench import FLASH, FLASH_SIZE, RAM, RAM_SIZE, STACK_TOP

RETURN = 0xFFFF_FFFF
"""What the engine puts in lr."""
CUMULATIVE_EXCEPTIONS = 0x9F
"""The bits of FPSCR that the engine does not set."""


def disassembler():
    result = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
    result.detail = True
    return result


class Oracle:
    def __init__(self, regions=((FLASH, FLASH_SIZE), (RAM, RAM_SIZE))):
        # Unicorn's M-class mode would replace the model by a Cortex-M33.
        self.core = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        self.core.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        for start, size in regions:
            self.core.mem_map(start, size)

    def flash(self, data):
        self.core.mem_write(FLASH, data)
        self.core.ctl_remove_cache(FLASH, FLASH + FLASH_SIZE)

    def call(self, entry, stop=RETURN - 1, stack=STACK_TOP):
        self.core.reg_write(arm_const.UC_ARM_REG_SP, stack)
        self.core.reg_write(arm_const.UC_ARM_REG_LR, RETURN)
        try:
            self.core.emu_start(entry | 1, stop)
        except unicorn.UcError:
            # Unicorn takes this return address for a return from an exception.
            if self.core.reg_read(arm_const.UC_ARM_REG_PC) != RETURN - 1:
                raise
        assert self.core.reg_read(arm_const.UC_ARM_REG_PC) == stop

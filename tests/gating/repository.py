"""A user's repository, with one function whose leaks a test can switch on and dose."""

import leakbench
from tests.project import Project, secret

HEAD = """\
    .syntax unified
    .thumb
    .text
    .global f
    .type f, %function
f:  movs r3, #0
"""
TAIL = "    bx lr\n    .size f, . - f\n"
# The word after the shares is 0. Each leak is one share that overwrites the other in a register.
CLEAR = "    ldr r3, [r0, #8]\n    str r3, [r0, #8]\n    orr r2, r3, r3\n"
SOUND = f"    ldr r2, [r0]\n{CLEAR}    ldr r2, [r0, #4]\n{CLEAR}"
LEAK = f"    ldr r2, [r0]\n    ldr r3, [r0, #8]\n    ldr r2, [r0, #4] /* LEAK */\n{CLEAR}"
OTHER_LEAK = f"""\
    ldr r12, [r0, #4]
    ldr r3, [r0, #8]
    ldr r12, [r0] /* OTHER */
    mov r12, #0
{CLEAR}"""


class Repository(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.baseline = folder / "baseline.toml"

    def code(self, body, file="f.S", before="", campaign="f.toml", **tables):
        self.write(file, (before + HEAD + body + TAIL).encode())
        return self.settings(file, campaign, **tables)

    def settings(self, source="f.S", campaign="f.toml", function="f", x=None, **tables):
        data = {
            "x": secret(struct="s", **x or {}),
            "zero": {"role": "public", "type": "u32", "value": 0, "struct": "s"},
        }
        tables.setdefault("firmware", {"sources": [source]})
        return self.campaign(function, ["s"], file=campaign, data=data, **tables)

    def gate(self, **options):
        return leakbench.gate(self.folder, self.baseline, **options)

    def accept(self, **options):
        result = self.gate(update=True, **options)
        assert result.updated, [campaign.reason for campaign in result.campaigns]
        return result

    def outcome(self, **options):
        """The exit status, and the kind of each change."""
        result = self.gate(**options)
        kinds = [change.kind for campaign in result.campaigns for change in campaign.changes]
        return result.exit_status, kinds

    def edit(self, name, old, new):
        text = (path := self.folder / name).read_text("utf-8")
        assert old in text
        path.write_text(text.replace(old, new), "utf-8")

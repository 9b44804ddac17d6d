"""One kernel of many cases, with its launch file and its inputs.

A case is some PTX that every lane runs on its own inputs. Each result is a row of the buffer
`results`, described by a comment that the test reads:

    //= OFFSET BYTES LANES RULE INPUT,... | the PTX

An INPUT is `OFFSET:BYTES` in the buffer `inputs`. RULE is `exact`, or `TYPE:RELATIVE:ABSOLUTE`.
"""

import itertools
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from values import register_bits, values

# The arguments of `Suite.case`.
Candidate = tuple[str, str, str, str]

VERSION = ".version 8.5\n.target sm_90a\n.address_size 64\n"
SHARED_BYTES = 16384
PROLOGUE = """\
.reg .pred %p, %first;
.reg .b32 %thread, %tile, %s, %t, %u;
.reg .b64 %inputs, %results, %x, %y;
.reg .b64 %from<17>, %to<17>;
ld.param.b64 %x, [inputs];
cvta.to.global.u64 %inputs, %x;
ld.param.b64 %x, [results];
cvta.to.global.u64 %results, %x;
mov.u32 %tile, tile;
mov.u32 %thread, %tid.x;
setp.eq.u32 %first, %thread, 0;
mov.u32 %t, %ctaid.x;
mov.u32 %u, %ntid.x;
mad.lo.u32 %t, %t, %u, %thread;
""" + "".join(
    f"mad.wide.u32 %from{size}, %t, {size}, %inputs;\n"
    f"mad.wide.u32 %to{size}, %t, {size}, %results;\n"
    for size in (1, 2, 4, 8, 16)
)


def spellings(pattern: str) -> Iterator[str]:
    """Expands each `(a|b)`."""
    parts = [part.split("|") for part in re.split(r"[()]", pattern)]
    return map("".join, itertools.product(*parts))


def assemble(ptx: str) -> str:
    """What `ptxas` objects to."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "kernel.ptx").write_text(ptx)
        command = ["ptxas", "-arch=sm_90a", "-O0", "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return done.stderr if done.returncode else ""


def register(prefix: str, kind: str, position: int) -> str:
    return f"%{prefix}{'p' if kind == 'pred' else register_bits(kind)}_{position}"


class Suite:
    def __init__(self, name: str, lanes: int) -> None:
        self.name, self.lanes = name, lanes
        self.inputs = bytearray()
        self.offsets: dict[tuple[str, int], int] = {}
        self.lines: list[str] = []
        self.tensor_maps: list[str] = []
        self.result_bytes = 0
        self.candidates: list[Candidate] = []

    def input_at(self, kind: str, position: int, count: int) -> int:
        if (kind, position) not in self.offsets:
            self.offsets[kind, position] = len(self.inputs)
            size = register_bits(kind) // 8
            for value in values(kind, position, count):
                self.inputs += value.to_bytes(size, "little")
        return self.offsets[kind, position]

    def row(self, size: int, count: int, text: str, rule: str = "exact", inputs: str = "") -> int:
        offset = self.result_bytes
        self.result_bytes += -(-size * count // 16) * 16
        self.lines.append(f"//= {offset} {size} {count} {rule} {inputs or '-'} | {text}")
        return offset

    def load(self, kind: str, position: int) -> tuple[str, str]:
        """The register that holds an input, and where the input lies."""
        name, bits = f"%{kind}_{position}", register_bits(kind)
        is_new = (kind, position) not in self.offsets
        offset = self.input_at(kind, position, self.lanes)
        address = f"[%from{bits // 8}+{offset}]"
        if is_new and kind == "pred":
            self.lines.append(f".reg .pred {name}; ld.global.b32 %t, {address};")
            self.lines.append(f"setp.ne.b32 {name}, %t, 0;")
        elif is_new:
            self.lines.append(f".reg .b{bits} {name}; ld.global.b{bits} {name}, {address};")
        return name, f"{offset}:{bits // 8}"

    def case(
        self, text: str, outputs: str, inputs: str, rule: str = "exact", title: str = ""
    ) -> None:
        """In `text`, `$a0` is the first input and `$d0` the first output. `$slot` is the address
        of the lane's first result."""
        loaded = [self.load(kind, position) for position, kind in enumerate(inputs.split())]
        kinds = outputs.split()
        sizes = [1 if kind == "pred" else register_bits(kind) // 8 for kind in kinds]
        names = {f"a{index}": name for index, (name, _) in enumerate(loaded)}
        names |= {f"d{index}": register("d", kind, index) for index, kind in enumerate(kinds)}
        names["slot"] = f"[%to{sizes[0]}+{self.result_bytes}]"
        self.lines.append(re.sub(r"\$(\w+)", lambda found: names[found[1]], text) + ";")
        places = ",".join(place for _, place in loaded[:3])
        title = title or " ".join(re.findall(r"(?:^|; )([a-z]\S*)", text))
        for index, (kind, size) in enumerate(zip(kinds, sizes, strict=True)):
            name = names[f"d{index}"]
            offset = self.row(size, self.lanes, title, rule, places)
            if kind == "pred":
                self.lines.append(f"selp.b32 %t, 1, 0, {name};")
                name = "%t"
            self.lines.append(f"st.global.b{8 * size} [%to{size}+{offset}], {name};")

    def family(self, pattern: str, outputs: str, inputs: str, rule: str = "exact") -> None:
        """Every spelling that the assembler takes. An opcode alone gets its operands in order,
        and `!!` stands for the `|` of PTX."""
        operands = [f"$d{index}" for index in range(len(outputs.split()))]
        operands += [f"$a{index}" for index in range(len(inputs.split()))]
        for text in spellings(pattern):
            text = text if "$" in text else f"{text} {', '.join(operands)}"
            self.candidates.append((text.replace("!!", "|"), outputs, inputs, rule))

    def admit_candidates(self) -> None:
        trial = Suite(self.name, 1)
        at_line: dict[int, Candidate] = {}
        for candidate in self.candidates:
            first = len(trial.lines)
            trial.case(*candidate)
            at_line |= dict.fromkeys(range(first, len(trial.lines)), candidate)
        header = trial.header().count("\n") + 1
        refused = re.findall(r"line (\d+); error", assemble(trial.ptx()))
        dropped = {at_line[int(line) - header] for line in refused}
        for candidate in dict.fromkeys(self.candidates):
            if candidate not in dropped:
                self.case(*candidate)

    def fill_shared(self, kind: str) -> None:
        """Fills `tile` with words of this kind, for every proxy to read."""
        offset = self.input_at(kind, SHARED_BYTES, SHARED_BYTES // 4)
        self.lines.append("bar.sync 0; mad.lo.u32 %s, %thread, 16, %tile;")
        for at in range(0, SHARED_BYTES, 16 * self.lanes):
            self.lines.append(
                f"ld.global.v2.b64 {{%x, %y}}, [%from16+{offset + at}];"
                f" st.shared.v2.b64 [%s+{at}], {{%x, %y}};"
            )
        self.lines.append("fence.proxy.async; bar.sync 0;")

    def save_shared(self, size: int, title: str) -> None:
        offset = self.row(4, size // 4, title)
        self.lines.append("bar.sync 0; mad.lo.u32 %s, %thread, 16, %tile;")
        for at in range(0, size, 16 * self.lanes):
            self.lines.append(
                f"ld.shared.v2.b64 {{%x, %y}}, [%s+{at}];"
                f" st.global.v2.b64 [%to16+{offset + at}], {{%x, %y}};"
            )
        self.lines.append("fence.proxy.async; bar.sync 0;")

    def init_mbarrier(self) -> None:
        self.lines.append("@%first mbarrier.init.shared.b64 [arrived], 1; fence.proxy.async;")

    def copy_and_wait(self, opcode: str, operands: str, size: int, phase: int) -> None:
        """One thread starts a copy, and all wait for the phase that it completes."""
        self.lines += [
            f"bar.sync 0; @%first mbarrier.arrive.expect_tx.shared.b64 _, [arrived], {size};",
            f"@%first {opcode}.mbarrier::complete_tx::bytes {operands};",
            f"wait{phase}: mbarrier.try_wait.parity.shared.b64 %p, [arrived], {phase % 2};",
            f"@!%p bra wait{phase};",
        ]

    def header(self) -> str:
        parameters = [".param .u64 inputs", ".param .u64 results"]
        parameters += [f".param .align 64 .b8 map{i}[128]" for i in range(len(self.tensor_maps))]
        return (
            f"// Written by tools/vectors/generate.py.\n{VERSION}"
            f".visible .entry cases({', '.join(parameters)})\n{{\n"
            f".shared .align 1024 .b8 tile[{SHARED_BYTES}];\n.shared .align 8 .b64 arrived;\n"
            ".reg .pred %dp_<2>;\n.reg .b16 %d16_<2>;\n.reg .b32 %d32_<128>;\n.reg .b64 %d64_<8>;\n"
            f"{PROLOGUE}"
        )

    def ptx(self) -> str:
        return self.header() + "\n".join(self.lines) + "\nret;\n}\n"

    def launch_file(self) -> str:
        block = min(self.lanes, 256)
        names = [
            "inputs",
            "results",
            *(f"map{i}" for i in range(len(self.tensor_maps))),
        ]
        maps = "".join(f"[tensor_maps.map{i}]\n{keys}\n" for i, keys in enumerate(self.tensor_maps))
        return (
            'source = "kernel.ptx"\n\n[buffers.inputs]\nfile = "inputs.npy"\n\n'
            f'[buffers.results]\ndtype = "u8"\nlen = {self.result_bytes}\nfill = 0\n\n{maps}'
            f'[[launch]]\nkernel = "cases"\ngrid = [{self.lanes // block}]\nblock = [{block}]\n'
            f"args = {names}\n".replace("'", '"')
        )

    def write(self, root: Path) -> None:
        if self.candidates:
            self.admit_candidates()
        if objection := assemble(self.ptx()):
            raise SystemExit(f"{self.name}: {objection}")
        folder = root / self.name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "kernel.ptx").write_text(self.ptx())
        (folder / "launch.toml").write_text(self.launch_file())
        np.save(folder / "inputs.npy", np.frombuffer(self.inputs, np.uint8))

"""Instructions that work on one lane, or on one word of each lane of a warp."""

from suite import Suite
from values import FORMATS, element, register_bits

INTEGERS = ["u16", "s16", "u32", "s32", "u64", "s64"]
HALVES = ["f16", "f16x2", "bf16", "bf16x2"]
ROUNDING = "(.rn|.rz|.rm|.rp)"
TESTS = "(eq|ne|lt|le|gt|ge|lo|ls|hi|hs|equ|neu|ltu|leu|gtu|geu|num|nan)"


def kind_of(ty: str) -> str:
    return f"b{register_bits(ty)}" if ty[0] in "us" else ty


def times(count: int, ty: str) -> str:
    return " ".join([kind_of(ty)] * count)


def integers(suite: Suite) -> None:
    for ty in [*INTEGERS, "u16x2", "s16x2"]:
        one, two, three = (times(count, ty) for count in (1, 2, 3))
        suite.family(f"(add|sub)(|.sat).{ty}", one, two)
        suite.family(f"(min|max)(|.relu).{ty}", one, two)
        if ty not in INTEGERS:
            continue
        suite.family(f"(mul.lo|mul.hi|div|rem|mul24.lo|mul24.hi).{ty}", one, two)
        suite.family(f"(mad|mad24)(.lo|.hi|.hi.sat).{ty}", one, three)
        suite.family(f"sad.{ty}", one, three)
        suite.family(f"(abs|neg).{ty}", one, one)
        if register_bits(ty) < 64:
            wide = f"b{2 * register_bits(ty)}"
            suite.family(f"mul.wide.{ty}", wide, two)
            suite.family(f"mad.wide.{ty}", wide, f"{two} {wide}")
        for op in ("add", "sub"):
            chain = f"{op}.cc.{ty} $d0, $a0, $a1; {op}c.cc.{ty} $d1, $a1, $a2"
            suite.family(f"{chain}; {op}c.{ty} $d2, $a0, $a2", three, three)
        chain = f"mad(.lo|.hi).cc.{ty} $d0, $a0, $a1, $a2; madc.hi.cc.{ty} $d1, $a0, $a1, $a2"
        suite.family(f"{chain}; madc.lo.{ty} $d2, $a0, $a1, $a2", three, three)
    mixed = "(add|sub).cc.u32 $d0, $a0, $a1; (addc|subc).u32 $d1, $a1, $a2"
    suite.family(mixed, "b32 b32", "b32 b32 b32")
    suite.family("(dp4a|dp2a.lo|dp2a.hi)(.u32|.s32)(.u32|.s32)", "b32", "b32 b32 b32")


def bits(suite: Suite) -> None:
    for width in (16, 32, 64):
        word = f"b{width}"
        suite.family(f"(and|or|xor).{word}", word, f"{word} {word}")
        suite.family(f"(not|cnot|brev).{word}", word, word)
        suite.family(f"(shl.b|shr.b|shr.u|shr.s){width}", word, f"{word} amount")
        suite.family(f"(popc|clz).{word}", "b32", word)
        suite.family(f"bfind(|.shiftamt)(.u|.s){width}", "b32", word)
        suite.family(f"bfe(.u|.s){width}", word, f"{word} field field")
        suite.family(f"bfi.{word}", word, f"{word} {word} field field")
        suite.family(f"selp.{word}", word, f"{word} {word} pred")
        suite.family(f"slct.{word}.s32", word, f"{word} {word} b32")
        suite.family(f"slct(|.ftz).{word}.f32", word, f"{word} {word} f32")
    suite.family("(and|or|xor).pred", "pred", "pred pred")
    suite.family("not.pred", "pred", "pred")
    suite.family("shf(.l|.r)(.wrap|.clamp).b32", "b32", "b32 b32 amount")
    suite.family("prmt.b32(|.f4e|.b4e|.rc8|.ecl|.ecr|.rc16)", "b32", "b32 b32 b32")
    tables = "(0x00|0x1b|0x6a|0x80|0x96|0xca|0xe8|0xfe|0xff)"
    suite.family(f"lop3.b32 $d0, $a0, $a1, $a2, {tables}", "b32", "b32 b32 b32")
    suite.family("szext(.wrap|.clamp)(.u32|.s32)", "b32", "b32 amount")
    suite.family("bmsk(.wrap|.clamp).b32", "b32", "amount amount")
    suite.family("fns.b32", "b32", "b32 lane step")


def video(suite: Suite) -> None:
    words, signs = (
        "b32 b32 b32",
        "(.u32.u32.u32|.s32.s32.s32|.u32.s32.u32|.s32.u32.s32)",
    )
    for op in ("vadd", "vsub", "vabsdiff", "vmin", "vmax"):
        suite.family(f"{op}{signs}(|.sat) $d0, $a0, $a1", "b32", words)
        suite.family(f"{op}{signs}(.add|.max) $d0, $a0.b1, $a1.h1, $a2", "b32", words)
        suite.family(f"{op}{signs} $d0.h1, $a0.h0, $a1.b3, $a2", "b32", words)
    for op in ("vadd", "vsub", "vavrg", "vabsdiff", "vmin", "vmax"):
        suite.family(f"{op}(2|4){signs}(|.sat|.add)", "b32", words)
    suite.family("vadd4.s32.s32.u32 $d0.b20, $a0.b7130, $a1.b0246, $a2", "b32", words)
    suite.family("vsub2.s32.s32.u32 $d0.h1, $a0.h30, $a1.h12, $a2", "b32", words)
    shift = "(vshl|vshr)(.u32.u32|.s32.s32).u32(|.sat)(.clamp|.wrap)"
    suite.family(shift, "b32", "b32 amount")
    suite.family("vset(.u32.u32|.s32.u32)(.lt|.eq|.ge)", "b32", "b32 b32")
    suite.family("vset(2|4)(.u32.u32|.s32.u32)(.lt|.ne)(|.add)", "b32", words)
    suite.family(f"vmad{signs}(|.po)(|.sat)(|.shr7) $d0, $a0.h0, $a1.h1, $a2", "b32", words)


def floats(suite: Suite) -> None:
    for ty in ["f32", "f64", *HALVES]:
        two, three = times(2, ty), times(3, ty)
        suite.family(f"(add|sub|mul|div){ROUNDING}(|.ftz)(|.sat).{ty}", ty, two)
        # The assembler takes more spellings than the manual defines.
        rounding = ".rn" if ty in HALVES else ROUNDING
        suite.family(f"fma{rounding}(|.ftz)(|.sat|.relu).{ty}", ty, three)
        suite.family(f"(mul|div){ROUNDING}.ftz.{ty}", ty, f"least_{ty} one_{ty}")
        suite.family(f"fma{rounding}.ftz.{ty}", ty, f"least_{ty} one_{ty} zero_{ty}")
        suite.family(f"fma{rounding}.ftz.{ty} $d0, $a0, $a0, $a0", ty, f"least_{ty}")
        suite.family(f"mad.rn.{ty}", ty, three)
        suite.family(f"(sqrt|rcp){ROUNDING}(|.ftz).{ty}", ty, ty)
        suite.family(f"(abs|neg)(|.ftz).{ty}", ty, ty)
        suite.family(f"(min|max)(|.ftz)(|.NaN)(|.xorsign.abs).{ty}", ty, two)
        suite.family(f"copysign.{ty}", ty, two)
        classes = "(finite|infinite|number|notanumber|normal|subnormal)"
        suite.family(f"testp.{classes}.{ty}", "pred", ty)
        suite.family(f"add.rn.{ty} $d0, $a0, (0.1|-2.5e3|0f3DCCCCCD|0d3FB999999999999A)", ty, ty)
    suite.family(f"cvt{ROUNDING}(|.ftz).f32.f64", "f32", "single_f64")


def within(ty: str, relative: float, absolute: float | None = None) -> str:
    """The documented error, as powers of two, and a unit in the last place for our own."""
    name, _ = element(ty)
    form = FORMATS[name]
    floor = 2.0 ** (absolute or 2 - form.bias - form.fraction_bits)
    return f"{name}:{2**relative + 2**-form.fraction_bits:.3e}:{floor:.3e}"


def approximations(suite: Suite) -> None:
    for op, error in [
        ("ex2", -22),
        ("rcp", -23),
        ("sqrt", -23),
        ("rsqrt", -22.9),
        ("tanh", -11),
    ]:
        suite.family(f"{op}.approx(|.ftz).f32", "f32", "f32", within("f32", error))
    suite.family("div(.approx|.full)(|.ftz).f32", "f32", "f32 f32", within("f32", -22))
    suite.family("lg2.approx(|.ftz).f32", "f32", "f32", within("f32", -22, -22))
    suite.family("(sin|cos).approx(|.ftz).f32", "f32", "angle", within("f32", -24, -20.5))
    suite.family("rsqrt.approx.f64", "f64", "f64", within("f64", -51))
    suite.family("(rcp|rsqrt).approx.ftz.f64", "f64", "f64", within("f64", -19))
    for ty in HALVES:
        exp2, tanh = (-7, -8) if ty[0] == "b" else (-9.9, -10.987)
        suite.family(f"ex2.approx(|.ftz).{ty}", ty, ty, within(ty, exp2))
        suite.family(f"tanh.approx.{ty}", ty, ty, within(ty, -24, tanh))


def comparisons(suite: Suite) -> None:
    for ty in [*INTEGERS, "b16", "b32", "b64", "f32", "f64", *HALVES]:
        two, pair = times(2, ty), "$d0!!$d1" if "x2" in ty else "$d0"
        outputs = "pred pred" if "x2" in ty else "pred"
        suite.family(f"setp.{TESTS}(|.ftz).{ty} {pair}, $a0, $a1", outputs, two)
        for result in ["u16", "u32", "s32", "f32", *HALVES]:
            suite.family(f"set.(lt|neu)(|.ftz).{result}.{ty}", kind_of(result), two)
    for ty in ("s32", "f32", "f16x2"):
        inputs = f"{times(2, ty)} pred"
        suite.family(
            f"setp.ge(.and|.or|.xor).{ty} $d0!!$d1, $a0, $a1, (|!)$a2",
            "pred pred",
            inputs,
        )
        suite.family(f"set.ge(.and|.or|.xor).u32.{ty}", "b32", inputs)


def conversions(suite: Suite) -> None:
    wholes, reals = ["u8", "s8", *INTEGERS], ["f16", "bf16", "f32", "f64"]
    to_whole = "(.rni|.rzi|.rmi|.rpi)"

    def convert(modes: str, to: str, source: str) -> None:
        suite.family(f"cvt{modes}.{to}.{source}", kind_of(to), kind_of(source))

    for whole in wholes:
        for other in wholes:
            convert("(|.sat)", whole, other)
        for real in reals:
            convert(ROUNDING, real, whole)
            convert(to_whole, whole, real)
        convert("(.rmi.ftz|.rpi.ftz|.rni.sat)", whole, "f32")
        convert(".rn.sat", "f32", whole)
    for to in reals:
        for source in reals:
            rounding = to_whole if to == source else ROUNDING
            convert(f"(|{rounding[1:]}(|.ftz)(|.sat)", to, source)
    clamps = "(|.relu)(|.satfinite)"
    for to in ("f16", "bf16", "tf32"):
        convert(f"(.rn|.rz|.rna){clamps}", to, "f32")
    for to in ("f16x2", "bf16x2", "e4m3x2", "e5m2x2"):
        suite.family(f"cvt(.rn|.rz){clamps}.{to}.f32", to, "f32 f32")
    for small in ("e4m3x2", "e5m2x2"):
        convert(".rn.satfinite(|.relu)", small, "f16x2")
        convert(".rn(|.relu)", "f16x2", small)
    suite.family("cvt.pack.sat(.u16|.s16).s32", "b32", "b32 b32")
    suite.family("cvt.pack.sat(.u|.s)(2|4|8).s32.b32", "b32", "b32 b32 b32")


def atomics(suite: Suite) -> None:
    for ty in [*INTEGERS, "b16", "b32", "b64", "f32", "f64", *HALVES]:
        width, two = register_bits(ty), times(2, ty)
        ops = "(add|add.noftz|min|max|inc|dec|and|or|xor|exch)"
        for space, slot in [("global", "$slot"), ("shared", "[%s]")]:
            before = f"mad.lo.u32 %s, %thread, 8, %tile; st.{space}.b{width} {slot}, $a0"
            after = f"ld.{space}.b{width} $d0, {slot}"
            suite.family(f"{before}; atom.{space}.{ops}.{ty} $d1, {slot}, $a1; {after}", two, two)
            suite.family(
                f"{before}; atom.{space}.cas.{ty} $d1, {slot}, $a1, $a2; {after}",
                two,
                times(3, ty),
            )
            reduce = f"red.{space}.(add|add.noftz).{ty} {slot}, $a1"
            suite.family(f"{before}; {reduce}; {after}", kind_of(ty), two)
    for ty in ("f32", "f16x2", "bf16x2"):
        before = "mov.b64 $d0, {$a0, $a1}; st.global.b64 $slot, $d0"
        reduce = f"red.global.(add|add.noftz|min.noftz|max.noftz).v2.{ty} $slot, {{$a1, $a2}}"
        suite.family(f"{before}; {reduce}; ld.global.b64 $d0, $slot", "b64", times(3, ty))


def collectives(suite: Suite) -> None:
    shuffle = "shfl.sync(.up|.down|.bfly|.idx).b32 $d0!!$d1, $a0, $a1, $a2, -1"
    suite.family(shuffle, "b32 pred", "b32 amount segment")
    sparse = "setp.gt.u32 %p, $a0, (0|255)"
    suite.family(f"{sparse}; vote.sync(.all|.any|.uni).pred $d0, (|!)%p, -1", "pred", "amount")
    suite.family("vote.sync.ballot.b32 $d0, (|!)$a0, -1", "b32", "pred")
    for word in ("b32", "b64"):
        suite.family(f"match.any.sync.{word} $d0, $a0, -1", "b32", word)
        suite.family(f"match.all.sync.{word} $d0!!$d1, $a0, -1", "b32 pred", word)
    reductions = "(add.u32|add.s32|min.u32|min.s32|max.u32|max.s32|and.b32|or.b32|xor.b32)"
    suite.family(f"redux.sync.{reductions} $d0, $a0, -1", "b32", "b32")
    halves = "and.b32 %t, %thread, 16; shl.b32 %u, 0xffff, %t"
    for op in (
        "vote.sync.ballot.b32 $d0, $a1",
        "(match.any.sync.b32|redux.sync.add.u32) $d0, $a0",
    ):
        suite.family(f"{halves}; {op}, %u", "b32", "amount pred")
    suite.family("movmatrix.sync.aligned.m8n8.trans.b16", "b32", "b32")

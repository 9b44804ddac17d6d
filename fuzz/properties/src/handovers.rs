//! Warps that use the same bytes in turn, each with any kind of access, and that hand them over by
//! any kind of synchronisation. The text is a [template](super::template).

use arbitrary::{Result, Unstructured};

use super::shape::Shape;

/// `DATA` stands for the array.
const ACCESSES: &[&str] = &[
    "v += DATA[$(lane|lane ^ 1|lane + 1|3|lane / 2|2 * lane)]",
    "v += DATA[$(lane|lane ^ 1|?(0|600))]",
    "v += u32(view(DATA, $(u8|u16|u64))[$(lane|lane / 2)])",
    "v += load(DATA[lane], $(volatile|relaxed, SCOPE|cg))",
    "if load(DATA[lane], $(plain|volatile)) == 1 { v += 2 }",
    "if true { let unused = DATA[lane] }",
    "DATA[$(lane|lane ^ 1|2 * lane|?(lane|lane / 2))] = v",
    "DATA[$(lane|lane ^ 3)] += v",
    "DATA[$(lane / 2|0|lane)] = $(7|7|u32(round)|?(7|v))",
    "$(view(DATA, u8)[lane] = u8(v)|view(DATA, u16)[lane] = u16(v)|view(DATA, u64)[lane] = u64(v))",
    "store(DATA[lane], v, $(volatile|relaxed, SCOPE))",
    "atomic_$(add|add|max|xor)(DATA[$(lane|0|lane / 4)], v, $(SCOPE|device|cta))",
    "v += atomic_$(add|xchg)(DATA[lane], v, $(SCOPE|device|cta))",
    "atomic_add(view(DATA, u64)[lane / 2], 1, SCOPE)",
];

/// Of the CTA's own shared memory, on NVIDIA's targets.
const ASYNCHRONOUS_ACCESSES: &[&str] = &[
    "copy_async(s[$(lane|4 * lane..+4)], input[round][$(0|4)]); ?(commit_group()|sleep()); wait_group(?(0|1))",
    "if lane == 0 { ?(fence proxy|fence none|fence proxy global); arrive(own#, expect_tx=?(128|64)); LOAD(s[0..32], mbarrier=own#) }; ?(wait(own#, round)|wait(own#, round, relaxed)|wait(own#, round + 1))",
    "if lane == 0 { ?(fence proxy|fence none); copy_bulk(spill#[cta][round], s[0..32]); commit_group(bulk); wait_group(?(0|1), bulk$(|, read)) }",
    "v += load_matrix(s[4 * (lane % 8)..+4])",
    "store_matrix(s[4 * (lane % 8)..+4], v)",
];

const ASYNCHRONOUS_GLOBAL_ACCESSES: &[&str] = &[
    "v += load(g[team][lane], ?(plain|nc))",
    "copy_async(s[256 + tid], g[team][lane]); ?(wait_all()|commit_group()); v += s[256 + tid]",
    "if lane == 0 { ?(fence proxy|fence none); copy_bulk(g[team][0..32], s[256..288]); commit_group(bulk); wait_group(0, bulk?(|, read)) }",
];

#[derive(Clone, Copy, PartialEq)]
struct Warp {
    /// Its CTA, among those of its team.
    member: usize,
    index: usize,
}

enum Handover {
    /// What the giver runs, and what the taker does.
    Signal([String; 2]),
    /// What all threads run.
    Barrier(&'static str),
}

struct Chain<'a> {
    shape: &'a Shape,
    /// The member whose shared memory holds the bytes. With none, they are global.
    home: Option<usize>,
    declarations: String,
    names: usize,
}

/// Statements for a kernel. Names with a `#` are its own.
pub fn chain(shape: &Shape, bytes: &mut Unstructured) -> Result<String> {
    let home = bytes.ratio(3, 5)?.then_some(bytes.choose_index(shape.team)?);
    let chain = &mut Chain { shape, home, declarations: String::new(), names: 0 };
    let (mut text, mut steps, mut giver) = (String::new(), Vec::new(), chain.warp(bytes)?);
    for left in (0..bytes.int_in_range(2..=5)?).rev() {
        steps.push((giver, chain.access(giver, bytes)?));
        let taker = chain.warp(bytes)?;
        let handover = if left == 0 { None } else { Some(chain.handover(giver, taker, bytes)?) };
        match handover {
            Some(Handover::Signal([give, take])) => steps.extend([(giver, give), (taker, take)]),
            Some(Handover::Barrier(barrier)) => {
                text += &by_warp(&std::mem::take(&mut steps), bytes)?;
                text += &format!("        {barrier}\n");
            }
            None => text += &by_warp(&steps, bytes)?,
        }
        giver = taker;
    }
    let declarations = &chain.declarations;
    Ok(format!(
        "{declarations}    for round in 0..$(1|1|2) {{\n{text}        ?(MEET|barrier none|barrier cta)\n    }}\n"
    ))
}

/// Each warp's steps, with the warps in any order, as the order of the code decides who runs first.
fn by_warp(steps: &[(Warp, String)], bytes: &mut Unstructured) -> Result<String> {
    let (mut warps, mut text) = (Vec::from_iter(steps.iter().map(|step| step.0)), String::new());
    while !warps.is_empty() {
        let warp = *bytes.choose(&warps)?;
        warps.retain(|&other| other != warp);
        text += &format!("        if member == {} && warp == {} {{\n", warp.member, warp.index);
        for (_, step) in steps.iter().filter(|step| step.0 == warp) {
            text += &format!("            {step}\n");
        }
        text += "        }\n";
    }
    Ok(text)
}

impl Chain<'_> {
    fn warp(&self, bytes: &mut Unstructured) -> Result<Warp> {
        let stays_home = self.shape.cluster == 1 || bytes.ratio(1, 2)?;
        let member = match self.home.filter(|_| stays_home) {
            Some(home) => home,
            None => bytes.choose_index(self.shape.team)?,
        };
        Ok(Warp { member, index: bytes.choose_index(self.shape.warps)? })
    }

    /// Gives a step the variables that it names, apart from those of other steps.
    fn declare(&mut self, step: &str) -> String {
        const VARIABLES: [(&str, &str); 7] = [
            ("own#", "shared own#: mbarrier\ninit mbarrier_init(own#, 1)\n"),
            ("one#", "shared one#: mbarrier\ninit mbarrier_init(one#, 1)\n"),
            ("all#", "shared all#: mbarrier\ninit mbarrier_init(all#, ?(32|31|33))\n"),
            ("near#", "shared near#: u32\ninit ?(near# = 0|sleep())\n"),
            ("far#", "global far#: u32[TEAMS]\n"),
            ("spill#", "global spill#: u32[CTAS][2][32]\n"),
            ("map#", "global map#: tensormap = tensor(input, box=[1, 32])\n"),
        ];
        let suffix = format!("#_{}", self.names);
        for (_, declaration) in VARIABLES.iter().filter(|(name, _)| step.contains(name)) {
            self.declarations += &declaration.replace('#', &suffix);
        }
        self.names += 1;
        step.replace('#', &suffix)
    }

    fn access(&mut self, warp: Warp, bytes: &mut Unstructured) -> Result<String> {
        let is_asynchronous = self.shape.is_nvidia && bytes.ratio(1, 3)?;
        let (data, accesses) = match self.home {
            None if is_asynchronous && bytes.ratio(1, 4)? => {
                (String::new(), ASYNCHRONOUS_GLOBAL_ACCESSES)
            }
            None => ("g[team]".to_owned(), ACCESSES),
            Some(home) if home != warp.member => (format!("s@{home}"), ACCESSES),
            Some(_) if is_asynchronous => (String::new(), ASYNCHRONOUS_ACCESSES),
            Some(_) => ("s".to_owned(), ACCESSES),
        };
        let access = bytes.choose(accesses)?.replace("DATA", &data);
        let access = access.replace("LOAD(s[0..32]", load_of("s[0..32]", bytes)?.as_str());
        Ok(self.declare(&access))
    }

    fn handover(&mut self, from: Warp, to: Warp, bytes: &mut Unstructured) -> Result<Handover> {
        let is_local = from.member == to.member;
        let shares_memory = is_local || self.shape.cluster > 1;
        let at = if is_local { String::new() } else { format!("@{}", to.member) };
        let (scope, wait) = match is_local {
            true => (
                "cta",
                "$(wait(M, round, ?(acquire|relaxed))|spin until try_wait(M, round)|?(wait(M, round)|wait(M, round + 1)|try_wait(M, round)))",
            ),
            false => (
                "?(cluster|cta)",
                "$(wait(M, round, ?(acquire|relaxed), ?(cluster|cta))|wait(M, round, relaxed, cluster); ?(fence acquire cluster|fence none))",
            ),
        };
        let (meet, has_mbarriers) =
            ("?(barrier warp|barrier none)", self.shape.is_nvidia && shares_memory);
        let lands = has_mbarriers && self.home == Some(to.member);
        let signal = match bytes.int_in_range(0..=11)? {
            _ if from == to => [meet.to_owned(), "sleep()".to_owned()],
            0 if is_local => {
                return Ok(Handover::Barrier(
                    "?(barrier cta|barrier warp|barrier cta fences=shared|barrier cta fences=global)",
                ));
            }
            1 if self.shape.cluster > 1 => {
                return Ok(Handover::Barrier(
                    "$(?(barrier cluster|barrier cta|barrier cluster relaxed)|?(barrier cluster arrive|barrier cluster arrive relaxed); ?(barrier cluster wait|barrier cluster)|?(fence acq_rel cluster|fence acq_rel cta); barrier cluster arrive relaxed; barrier cluster wait)",
                ));
            }
            2 | 3 if is_local && self.shape.is_nvidia => {
                let id = 1 + self.names % 15;
                [
                    format!("barrier cta $(arrive|arrive|) id=?({id}|1|0) count=?(64|96)"),
                    format!("barrier cta ?(|arrive|relaxed) id={id} count=64"),
                ]
            }
            4 if has_mbarriers => [
                format!("arrive(all#{at}, ?(release|relaxed), {scope})"),
                wait.replace('M', "all#"),
            ],
            5 if has_mbarriers => [
                format!(
                    "{meet}; if lane == 0 {{ $(arrive(one#{at}, ?(release|relaxed), {scope})|?(fence acq_rel cluster|fence none); arrive(one#{at}, relaxed, cluster)) }}"
                ),
                format!("$(WAIT|if lane == 5 {{ WAIT }}; {meet})")
                    .replace("WAIT", &wait.replace('M', "one#")),
            ],
            6 if lands && is_local => [
                format!(
                    "{meet}; if lane == 0 {{ ?(fence proxy|fence none); arrive(one#, expect_tx=?(128|0|256)); {}, mbarrier=one#) }}",
                    load_of("s[0..32]", bytes)?
                ),
                wait.replace('M', "one#"),
            ],
            6 if lands => [
                format!(
                    "{meet}; ?(fence proxy|fence none); store_async(s{at}[lane], v, mbarrier=all#{at}); arrive(all#{at}, {scope}, expect_tx=?(4|0))"
                ),
                wait.replace('M', "all#"),
            ],
            7 if lands && is_local => [
                format!(
                    "{meet}; copy_async(s[lane], input[round][lane]); $(?(arrive_after_copies(all#)|sleep()); arrive(all#)|?(arrive_after_copies(all#, noinc)|arrive(all#)))"
                ),
                wait.replace('M', "all#"),
            ],
            8 | 9 if shares_memory => {
                flag([&format!("near#{at}"), "near#"], if is_local { "cta" } else { "cluster" })
            }
            _ => flag(["far#[team]"; 2], if is_local { "$(cta|device)" } else { "SCOPE" }),
        };
        let both = self.declare(&signal.join("\n"));
        let (give, take) = both.split_once('\n').expect("they have just been joined");
        Ok(Handover::Signal([give.to_owned(), take.to_owned()]))
    }
}

/// The start of a call that fills 32 words through the async proxy.
fn load_of(place: &str, bytes: &mut Unstructured) -> Result<String> {
    Ok(match bytes.arbitrary()? {
        true => format!("copy_bulk({place}, input[round][0..32]"),
        false => format!("tensor_load({place}, map#, [round, 0]"),
    })
}

fn flag([given, taken]: [&str; 2], scope: &str) -> [String; 2] {
    let give = "?(barrier warp|barrier none); if lane == 0 { $(\
        store(FLAG, round + 1, ?(release|relaxed|plain), WIDTH)|\
        atomic_$(add|add|max|xchg)(FLAG, round + 1, ?($(release|acq_rel)|relaxed|acquire), WIDTH)|\
        ?(fence $(seq_cst|acq_rel|release) WIDTH|fence none|fence acquire WIDTH|fence acq_rel device $(shared|global)); \
        $(store(FLAG, round + 1, relaxed, WIDTH)|store(FLAG, round + 1, volatile)|atomic_add(FLAG, 1, WIDTH))) }";
    let take = "$(\
        spin until load(FLAG, ?(acquire|relaxed|plain), WIDTH) > round|\
        spin until $(load(FLAG, relaxed, WIDTH)|load(FLAG, ?(volatile|cg))|atomic_add(FLAG, 0, WIDTH)) > round; \
        ?(fence $(seq_cst|acq_rel|acquire) WIDTH|fence none|fence release WIDTH))";
    let take = format!("$({take}|if lane == 0 {{ {take} }}; ?(barrier warp|barrier none))");
    let width = format!("?({scope}|cta|cluster)");
    [give.replace("FLAG", given), take.replace("FLAG", taken)].map(|it| it.replace("WIDTH", &width))
}

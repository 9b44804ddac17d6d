//! A few threads that take a few steps at random, on a few words and an mbarrier.

use arbitrary::{Result, Unstructured};

use super::script::{Script, Thread};
use super::template::vary;

/// `WORD` is any of the words, and `SEEN` takes a value into the thread's result.
const FLAGS: &[&str] = &[
    "SEEN load(WORD, $(relaxed|acquire|plain), SCOPE)",
    "SEEN load(WORD, $(relaxed|acquire|plain), SCOPE)",
    "store(WORD, VALUE, $(relaxed|release|plain), SCOPE)",
    "store(WORD, VALUE, $(relaxed|release|plain), SCOPE)",
    "store(WORD, VALUE, $(relaxed|release|plain), SCOPE)",
    "SEEN atomic_$(add|xchg)(WORD, VALUE, $(relaxed|acq_rel), SCOPE)",
    "atomic_$(add|or)(WORD, VALUE, $(relaxed|release), SCOPE)",
    "SEEN atomic_cas(WORD, 0, VALUE, SCOPE)",
    "fence $(seq_cst|acq_rel) SCOPE",
    "spin until load(WORD, $(relaxed|acquire), SCOPE) $(!= 0|== 1)",
];

/// `BARRIER` and `TILE` lie in the first thread's CTA.
const ARRIVALS: &[&str] = &[
    "arrive(BARRIER, $(release|release|relaxed), $(cta|cluster))",
    "arrive(BARRIER, $(release|release|relaxed), cluster)",
];

const WAITS: &[&str] = &[
    "wait(BARRIER, $(0|0|1), $(acquire|acquire|relaxed), $(cta|cluster))",
    "SEEN u32(try_wait(BARRIER, $(0|0|1)))",
];

const COPIES: &[&str] = &[
    "copy_async(TILE[$(0|1)], x[$(0|1)]); $(wait_all()|wait_all()|arrive_after_copies(BARRIER, noinc))",
    "$(fence proxy; |)arrive(BARRIER, expect_tx=16); copy_bulk(TILE, x, mbarrier=BARRIER)",
    "$(fence proxy; |)copy_bulk(x, TILE); commit_group(bulk); wait_group(0, bulk$(|, read))",
];

const REMOTE_COPIES: &[&str] =
    &["arrive(BARRIER, cluster, expect_tx=4); store_async(TILE[$(0|1)], VALUE, mbarrier=BARRIER)"];

/// Of a whole warp.
const TRANSFERS: &[&str] = &[
    "tmem_store($(0|1), VALUE)$(; tmem_wait(stores)|; tmem_wait(stores)|)",
    "SEEN bitcast(tmem_load(0), u32)$(; tmem_wait(loads)|; tmem_wait(loads)|)",
];

const TENSOR_STEPS: &[&str] =
    &["tmem_copy(0, ROWS); tmem_commit(BARRIER)", "fence tmem $(release|acquire)"];

/// Each thread records what it has read in a word of its own, which is 0 until it has finished.
pub fn protocol(most_steps: usize, bytes: &mut Unstructured) -> Result<String> {
    let count = if bytes.ratio(1, 4)? { 3 } else { 2 };
    let script = &mut Script::new(count, bytes)?;
    let (threads, is_near) = (script.threads.clone(), script.all_share_memory());
    let (home, has_tensor_memory) = (threads[0], script.has_tensor_memory);
    script.globals += "global x: u32[4]\n";
    let has_barrier = has_tensor_memory || is_near && script.is_nvidia && bytes.ratio(2, 3)?;
    let has_copies = has_barrier && !has_tensor_memory && bytes.arbitrary()?;
    let barrier =
        if has_barrier { script.mbarrier(home, bytes.int_in_range(1..=2)?) } else { String::new() };
    let has_tile = has_copies || is_near && !has_tensor_memory && bytes.arbitrary()?;
    let tile =
        if has_tile { script.shared(home, "s", "u32[4]", "store(NAME, 0)") } else { String::new() };
    let rows = if has_tensor_memory { script.tile("u32[128][4]", 2048) } else { String::new() };
    let is_dependent = order_launches(script, bytes)?;
    let rounds = if is_near && bytes.ratio(1, 4)? { 2 } else { 1 };
    for launch in 0..script.kernels.len() {
        script.step_of_all(launch, "let v: u32 = 1");
    }
    for round in 0..rounds {
        for (index, &thread) in threads.iter().enumerate() {
            let is_home = thread.cta == home.cta;
            let offered = [
                (true, FLAGS),
                (!has_tensor_memory, FLAGS),
                (has_barrier, ARRIVALS),
                (has_barrier && is_home, WAITS),
                (has_copies, if is_home { COPIES } else { REMOTE_COPIES }),
                (has_tensor_memory, TRANSFERS),
                (has_tensor_memory, TENSOR_STEPS),
                (is_dependent[thread.launch], &["dependency_wait()"]),
                (is_dependent.get(thread.launch + 1) == Some(&true), &["launch_dependents()"]),
            ];
            let offered = Vec::from_iter(offered.iter().filter(|it| it.0).map(|it| it.1));
            for _ in 0..bytes.int_in_range(1..=(most_steps / count / rounds).max(1))? {
                let steps = *bytes.choose(&offered)?;
                let step = bytes
                    .choose(steps)?
                    .replace("WORD", if has_tile { "$(x|TILE)[$(0|0|1)]" } else { "x[$(0|1)]" })
                    .replace("TILE", &thread.reach(&tile, home))
                    .replace("BARRIER", &thread.reach(&barrier, home))
                    .replace("ROWS", &rows)
                    .replace("SEEN", "v = 4 * v +")
                    .replace("VALUE", &(index + 1).to_string())
                    .replace("SCOPE", scopes(script, thread));
                match steps == TRANSFERS {
                    true => script.step_of_warp(thread, &step),
                    false => script.step(thread, &step),
                }
            }
            if round + 1 == rounds {
                let out = script.global("out", "u32");
                script.step(thread, &format!("{out} = v"));
            }
        }
        if round + 1 < rounds {
            script.step_of_all(0, &meeting(script));
        }
    }
    if has_tensor_memory {
        script.step_of_all(0, &meeting(script));
        script.step_of_warp(home, "tmem_free(0, 32)");
    }
    let is_strict = bytes.ratio(1, 4)?;
    vary(&script.text(is_strict, bytes)?, bytes)
}

fn scopes(script: &Script, thread: Thread) -> &'static str {
    match () {
        _ if script.is_cluster => "$(device|cluster|cluster|cta)",
        _ if thread.launch > 0 => "$(device|device|system|cta)",
        _ => "$(device|device|device|cta)",
    }
}

fn meeting(script: &Script) -> String {
    match () {
        _ if script.has_tensor_memory => script.barrier_of_acting_warps(),
        _ if script.is_cluster => "barrier cluster $(||relaxed)".to_owned(),
        _ => "barrier cta".to_owned(),
    }
}

/// Returns which launches may overtake the one before.
fn order_launches(script: &mut Script, bytes: &mut Unstructured) -> Result<Vec<bool>> {
    for launch in 1..script.kernels.len() {
        script.kernels[launch].attributes = match bytes.int_in_range(0..=5)? {
            0 => String::new(),
            1 if script.is_nvidia => "dependent".to_owned(),
            2 => format!("stream {launch} after k{}", bytes.choose_index(launch)?),
            3 => format!("stream {launch} device 1"),
            _ => format!("stream {}", bytes.int_in_range(1..=launch)?),
        };
    }
    Ok(script.kernels.iter().map(|kernel| kernel.attributes == "dependent").collect())
}

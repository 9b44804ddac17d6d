//! Hoists a plain load out of a spin loop that writes nothing and synchronises with no one (F4).
//!
//! The load stays where it is, guarded so that it runs once each time the loop is entered.

use hashbrown::{HashMap, HashSet};
use warpsift_ir::cfg::Cfg;
use warpsift_ir::{Function, Guard, Instruction, Op, Operand, Reg, Terminator};

use super::{Log, fresh, is_plain, is_pure, moves, registers};

pub fn run(function: &mut Function, log: &mut Log) {
    let cfg = Cfg::of(function);
    let loops = cfg.loops(&cfg.dominators());
    let mut bodies = vec![Vec::new(); loops.loops.len()];
    for &block in &cfg.order {
        loops.around(block).for_each(|id| bodies[id].push(block));
    }
    for (id, body) in bodies.iter().enumerate() {
        let header = loops.loops[id].header;
        let is_outside = |block: usize| !loops.contains(id, block);
        let entries: Vec<usize> =
            cfg.predecessors[header].iter().copied().filter(|&b| is_outside(b)).collect();
        if entries.is_empty() {
            continue;
        }
        for (block, index) in polls(function, body, is_outside).into_iter().rev() {
            let origin = function.blocks[block].instructions[index].origin;
            let line = log.line(origin);
            log.remark(origin, format!(
                "the pass `hoist` moved the plain load on line {line} out of its loop, so it runs once"
            ));
            load_once(function, block, index, &entries);
        }
    }
}

/// The plain loads from a fixed address that decide whether a loop ends.
fn polls(
    function: &Function,
    body: &[usize],
    is_outside: impl Fn(usize) -> bool,
) -> Vec<(usize, usize)> {
    let sites = || {
        let of = |&block: &usize| {
            let instructions = function.blocks[block].instructions.iter().enumerate();
            instructions.map(move |(index, instruction)| ((block, index), instruction))
        };
        body.iter().flat_map(of)
    };
    let is_plain_load = |i: &Instruction| matches!(i.op, Op::Load { .. }) && is_plain(i);
    if !sites().all(|(_, i)| is_pure(&i.op) || i.op == Op::Sleep || is_plain_load(i)) {
        return Vec::new();
    }
    let mut writers: HashMap<Reg, Vec<&Instruction>> = HashMap::new();
    for (_, instruction) in sites() {
        for reg in registers(&instruction.op).1 {
            writers.entry(reg).or_default().push(instruction);
        }
    }
    let leaves = body.iter().map(|&block| &function.blocks[block].terminator);
    let leaves = leaves.filter(|end| end.successors().any(|to| is_outside(to.0 as usize)));
    let deciding = sources_of(leaves, &writers);
    let varying = varying(&sites().map(|site| site.1).collect::<Vec<_>>(), &writers);
    let is_poll = |instruction: &Instruction| {
        let (address, outputs) = registers(&instruction.op);
        is_plain_load(instruction)
            && address.iter().all(|reg| !varying.contains(reg))
            && outputs.iter().any(|reg| deciding.contains(reg))
    };
    sites().filter(|site| is_poll(site.1)).map(|site| site.0).collect()
}

/// The registers that these branches' conditions are computed from.
fn sources_of<'a>(
    branches: impl Iterator<Item = &'a Terminator>,
    writers: &HashMap<Reg, Vec<&Instruction>>,
) -> HashSet<Reg> {
    let condition = |end: &Terminator| match end {
        Terminator::Branch { condition: Operand::Reg(reg), .. } => Some(*reg),
        _ => None,
    };
    let (mut pending, mut found): (Vec<Reg>, _) =
        (branches.filter_map(condition).collect(), HashSet::new());
    while let Some(reg) = pending.pop() {
        if found.insert(reg) {
            pending
                .extend(writers.get(&reg).into_iter().flatten().flat_map(|i| registers(&i.op).0));
        }
    }
    found
}

/// The registers that may differ from one iteration to the next.
fn varying(body: &[&Instruction], writers: &HashMap<Reg, Vec<&Instruction>>) -> HashSet<Reg> {
    let (mut varying, mut read_so_far): (HashSet<Reg>, _) =
        (writers.keys().copied().collect(), HashSet::new());
    for instruction in body {
        let (read, written) = registers(&instruction.op);
        let is_fixed = is_pure(&instruction.op)
            && instruction.guard.is_none()
            && read.iter().all(|reg| !varying.contains(reg));
        read_so_far.extend(read);
        for reg in written.iter().filter(|&reg| is_fixed && !read_so_far.contains(reg)) {
            if writers[reg].len() == 1 {
                varying.remove(reg);
            }
        }
    }
    varying
}

fn load_once(function: &mut Function, block: usize, index: usize, entries: &[usize]) {
    let is_loaded = fresh(&mut function.register_count, 1);
    let instructions = &mut function.blocks[block].instructions;
    let Instruction { op: Op::Load { outputs, .. }, guard, origin, .. } = &mut instructions[index]
    else {
        return;
    };
    let (held, origin) = (fresh(&mut function.register_count, outputs.len()), *origin);
    let users = std::mem::replace(outputs, held.clone());
    *guard = Some(Guard { predicate: is_loaded[0], negated: true });
    let after = [moves(&users, &held, origin), moves(&is_loaded, &[1], origin)].concat();
    instructions.splice(index + 1..index + 1, after);
    for &entry in entries {
        function.blocks[entry].instructions.extend(moves(&is_loaded, &[0], origin));
    }
}

//! Guesses which of a kernel's parameters are pointers, by following addresses back to them.
//!
//! The guess only decides what a launch with no arguments given makes up.

use hashbrown::{HashMap, HashSet};

use super::syntax::{Instruction, Statement, Term, walk};

#[derive(Default)]
struct Flows<'a> {
    /// For each register, the names that its value may be an address from.
    sources: HashMap<&'a str, Vec<&'a str>>,
    /// Registers that surely hold addresses.
    converted: HashSet<&'a str>,
    addresses: Vec<&'a str>,
}

/// The registers and parameters whose values serve as addresses.
pub fn used_as_addresses<'a>(body: &'a [Statement<'a>]) -> HashSet<&'a str> {
    let mut flows = Flows::default();
    walk(body, &mut |statement| {
        if let Statement::Instruction(instruction) = statement {
            flows.follow(instruction);
        }
    });
    let mut reached = HashSet::new();
    while let Some(name) = flows.addresses.pop() {
        if reached.insert(name) {
            flows.addresses.extend(flows.sources.remove(name).unwrap_or_default());
        }
    }
    reached
}

impl<'a> Flows<'a> {
    fn follow(&mut self, instruction: &'a Instruction<'a>) {
        let is_param = || instruction.qualifiers().any(|name| name.starts_with("param"));
        match (instruction.opcode, &instruction.operands[..]) {
            ("ld", [result, from]) if is_param() => self.flow(result, from.base()),
            // A wide argument of a call is far more often a pointer than not.
            ("st", [_, argument]) if is_param() => self.addresses.extend(argument.name()),
            ("cvta", [result, from]) => {
                self.converted.extend(result.name());
                self.addresses.extend(from.name());
            }
            ("mov" | "sub" | "and", [result, from, ..]) | ("mad", [result, _, _, from]) => {
                self.flow(result, from.name());
            }
            ("add" | "selp", [result, a, b, ..]) => {
                let names = [a, b].into_iter().filter_map(Term::name);
                let is_known = names.clone().any(|name| self.converted.contains(name));
                match is_known && instruction.opcode == "add" {
                    true => self.converted.extend(result.name()),
                    false => self.flow(result, names),
                }
            }
            (_, operands) => self.addresses.extend(operands.iter().filter_map(Term::base)),
        }
    }

    fn flow(&mut self, result: &Term<'a>, from: impl IntoIterator<Item = &'a str>) {
        if let Some(name) = result.name() {
            self.sources.entry(name).or_default().extend(from);
        }
    }
}

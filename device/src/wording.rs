//! Findings that involve a transfer, in the program's terms and not in those of its stand-in.

use warpsift_ir::{Space, file_name};
use warpsift_sim::{Finding, Hazard, Kind, Label, Location, Reason, Report, Verdict};

use crate::task::Task;
use crate::{Callers, Device, Host, Operation, Transfer};

/// What a report calls the host's own accesses.
pub const THE_HOST: &str = "the host";
/// The buffer that a stand-in takes its bytes from, or leaves them in.
pub const STAGING: &str = "staging";

pub fn of_finding(finding: Finding) -> Report {
    Report { verdict: Verdict::Findings, findings: vec![finding], ..Report::default() }
}

pub fn label(callers: &Callers, label: &str) -> Option<Label> {
    let (file, line) = callers.first()?.clone();
    let location = Location { file, line, ..Location::default() };
    Some(Label { location, label: label.to_owned() })
}

fn verb(transfer: &Transfer, writes: bool) -> &'static str {
    match transfer.operation {
        Operation::Allocate(_) => "allocates",
        Operation::Free(_) => "frees",
        _ if writes => "writes",
        _ => "reads",
    }
}

/// Takes the values of a witness out, or only that of its output.
fn drop_values(finding: &mut Finding, keeps_value: bool) {
    let Some(mut witness) = finding.witness.take() else { return };
    if let Some(output) = witness.output.take_if(|it| it.element.starts_with(STAGING)) {
        let clause = format!(
            ", and `{}` ends as {} instead of {}",
            output.element, output.got, output.intended
        );
        witness.summary = witness.summary.replace(&clause, "");
    }
    finding.witness =
        Some(witness).filter(|it| keeps_value && !it.summary.contains(&format!("`{STAGING}[")));
}

/// Shows each transfer of a job's finding at the line that asked for it, where that is known.
pub fn place_in_host(finding: &mut Finding, tasks: &[&Task]) {
    for index in 0..finding.accesses.len() {
        let access = &mut finding.accesses[index];
        let Some(transfer) = tasks[access.launch].transfer() else { continue };
        if let Some(place) = label(&transfer.callers, "") {
            (access.location, access.stack, access.instruction) =
                (place.location, Vec::new(), None);
        }
        access.label = access.label.replace("writes", verb(transfer, true));
        // What the host or the memory's next owner stores is not known.
        let is_host = transfer.name == THE_HOST;
        let is_made_up =
            transfer.operation.changes_owner() || (is_host && access.label.contains("writes"));
        drop_values(finding, !is_made_up);
        let mut kernels =
            finding.accesses.iter().map(|it| tasks[it.launch]).filter(|it| it.kernel().is_some());
        if let Some(kernel) = kernels.next_back().filter(|_| is_host) {
            finding.missing =
                Some(format!("a wait for launch {}, before the host's access", kernel.number));
            (finding.help, finding.fix) = (None, None);
        }
    }
    finding.effects.iter_mut().for_each(|effect| place_in_host(effect, tasks));
}

impl<H: Host> Device<H> {
    /// `None` if the user has let it pass.
    pub(crate) fn race_of_transfers(
        &self,
        pair: [&Transfer; 2],
        (address, writes): (u64, [bool; 2]),
    ) -> Option<Report> {
        let mut places = pair.iter().flat_map(|it| &it.callers);
        if places.any(|(file, line)| self.options.note_policy.waives(Kind::Race, file, *line)) {
            return None;
        }
        let (start, _) = self.memory.overlapping(address..address + 1).next()?;
        let buffer = self.memory.buffer_at(start)?;
        let verb = |side: usize| verb(pair[side], writes[side]);
        let hazard = match writes {
            [true, true] => Hazard::Waw,
            [true, false] => Hazard::Raw,
            _ => Hazard::War,
        };
        let ([first, second], name) = (pair.map(|it| &it.name), &buffer.name);
        let label = |side: usize| {
            label(
                &pair[side].callers,
                &format!("({}) {} {} it here", side + 1, pair[side].name, verb(side)),
            )
        };
        let places = buffer
            .description
            .allocated_at
            .iter()
            .map(|(file, line)| format!("{}:{line}", file_name(file)));
        let places = Vec::from_iter(places).join(", from ");
        let mut details =
            vec![format!("the first byte that both touch is byte {}", address - start)];
        details.extend((!places.is_empty()).then(|| format!("`{name}` is allocated at {places}")));
        Some(of_finding(Finding {
            kind: Kind::Race,
            hazard: Some(hazard),
            cause: Some(Reason::Unordered),
            space: Some(Space::Global),
            message: format!(
                "{second} {} `{name}`, and may do so before {first} {} it",
                verb(1),
                verb(0)
            ),
            related: [1, 0].into_iter().filter_map(label).collect(),
            details,
            missing: Some(format!("a wait for {first}, by the host or with an event")),
            ..Finding::default()
        }))
    }
}

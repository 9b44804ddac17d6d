//! How far a verdict reaches beyond the runs that were made: to other contents of the buffers, and
//! to orders that no search tries.

use crate::coverage::Reason;
use crate::explore::{Exploration, Runner};
use crate::incident::Site;
use crate::{Contents, Coverage, Dependence, Extent, Label, Search};

pub fn of(runner: &Runner, exploration: &Exploration) -> Extent {
    if exploration.has_finding() {
        return Extent::default();
    }
    if exploration.coverage == Coverage::Sampled {
        let was_asked = matches!(runner.options.search, Search::Exhaustive | Search::BruteForce);
        let label = |(reason, site): (Reason, Site)| Label {
            location: runner.names().location(site),
            label: reason.description().to_owned(),
        };
        let untried = exploration.reasons.beyond_search().filter(|_| was_asked).map(label);
        let reasons = exploration.reasons.iter().map(label).collect();
        return Extent { reasons, untried: untried.map(Box::new), ..Extent::default() };
    }
    // Each launch takes all of global memory as arbitrary, so none depends on another's proof.
    let depends_on = runner.plans.iter().zip(&runner.reached).find_map(|(plan, reached)| {
        let site = |pc| Site { launch: plan.index, pc };
        let by_value = |pc| exploration.reasons.rests_on_values(site(pc));
        let reliance = plan.code.reliance_on_contents(reached, by_value)?;
        let [location, read] =
            [reliance.step, reliance.source].map(|pc| runner.names().location(site(pc)));
        Some(Dependence { at: Label { location, label: reliance.effect.to_owned() }, read })
    });
    let contents = if depends_on.is_none() { Contents::Any } else { Contents::Given };
    Extent { contents, depends_on: depends_on.map(Box::new), ..Extent::default() }
}

//! Which launches are checked. The others run only for their results.

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Launches", about = None, long_about = None)]
pub struct Selection {
    /// Check only kernels whose name or symbol holds this text; repeat it for several
    #[arg(long, value_name = "TEXT")]
    kernel: Vec<String>,
    /// Do not check kernels whose name or symbol holds this text; repeat it for several
    #[arg(long, value_name = "TEXT")]
    skip_kernel: Vec<String>,
    /// Do not check the first N launches of those kernels
    #[arg(long, value_name = "N", default_value_t = 0)]
    launch_skip: u64,
    /// Check at most N launches
    #[arg(long, value_name = "N")]
    launch_count: Option<u64>,
}

impl Selection {
    /// Whether the next launch of a kernel with these names is. `matched` counts earlier launches.
    pub(super) fn admits(&self, names: [&str; 2], matched: &mut u64) -> bool {
        let is_among =
            |texts: &[String]| texts.iter().any(|text| names.iter().any(|n| n.contains(&**text)));
        let matches =
            (self.kernel.is_empty() || is_among(&self.kernel)) && !is_among(&self.skip_kernel);
        let rank = matched.checked_sub(self.launch_skip);
        *matched += u64::from(matches);
        matches && rank.is_some_and(|rank| self.launch_count.is_none_or(|count| rank < count))
    }
}

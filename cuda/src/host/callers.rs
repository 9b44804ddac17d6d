//! The lines of the program's host code that a report speaks of.

use warpsift_device::Callers;
use warpsift_ir::Owner;
use warpsift_readers::owner_of;

/// Programs wrap their calls in a helper or two.
const MOST_CALLERS: usize = 3;

/// The innermost lines of the user's own, if the program has line tables.
pub fn of_backtrace(backtrace: &str) -> Callers {
    let place = |line: &str| {
        let place = line.trim_start().strip_prefix("at ")?;
        let (rest, last) = place.rsplit_once(':')?;
        let with_column = rest.rsplit_once(':').filter(|it| it.1.parse::<u32>().is_ok());
        let (file, line) = with_column.unwrap_or((rest, last));
        Some((file.trim_start_matches("./").to_owned(), line.parse().ok()?))
    };
    // The C library may have line tables too, but its sources are not at hand.
    let is_users = |(file, _): &(String, u32)| {
        owner_of(file) == Owner::User && !file.contains("sysdeps/") && !file.contains("nptl/")
    };
    let lines = backtrace.lines().take_while(|line| !line.contains("__libc_start"));
    lines.filter_map(place).filter(is_users).take(MOST_CALLERS).collect()
}

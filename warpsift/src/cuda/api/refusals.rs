//! Calls that fail. Most are the program's to handle, but a copy, a fill or a launch that it never
//! hears of leaves its results wrong.

use warpsift_ir::{Space, file_name};
use warpsift_sim::{Finding, Kind, Report, Verdict};

use super::Call;
use crate::cuda::Runtime;
use crate::cuda::failure::{Answer, Code};

/// A launch that was refused, until the program asks for an error.
pub struct UnfetchedError {
    thread: u64,
    kernel: u64,
    code: Code,
    /// The launch's own result held the code, as that of `<<<>>>` cannot.
    was_returned: bool,
    finding: Finding,
}

impl Call {
    /// The kernel, if the call launches one.
    fn launched(&self) -> Option<u64> {
        match self.name {
            "__cudaLaunchKernel" | "cudaLaunchKernel" | "cudaLaunchCooperativeKernel" => {
                Some(self.words[0])
            }
            "cudaLaunchKernelExC" => Some(self.words[1]),
            _ => None,
        }
    }
}

impl Runtime<'_> {
    pub(super) fn refused(&mut self, call: &Call, code: Code, reason: &str) -> Answer {
        let name = call.name.trim_start_matches('_');
        if ["cudaMemcpy", "cudaMemset"].iter().any(|start| name.starts_with(start)) {
            let finding = self.of_call(
                Kind::InvalidOperation,
                format!("`{name}` is refused: {reason}"),
                code,
            )?;
            return self.report_finding(finding);
        }
        self.warn(&format!("{name} returned {}: {reason}", code.name()));
        let Some(kernel) = call.launched() else { return Ok(()) };
        if !self.unfetched.iter().any(|it| (it.thread, it.kernel) == (call.thread, kernel)) {
            let function =
                self.kernel(kernel).map(|it| it.module.program.function(it.id).name.clone());
            let what = function.map_or("a kernel".to_owned(), |name| format!("`{name}`"));
            let message =
                format!("a launch of {what} is refused, and its error is never fetched: {reason}");
            let finding = self.of_call(Kind::InvalidOperation, message, code)?;
            // Before CUDA 13, `<<<>>>` is a call of `cudaLaunchKernel`.
            let was_returned = name != "cudaLaunchKernel";
            self.unfetched.push(UnfetchedError {
                thread: call.thread,
                kernel,
                code,
                was_returned,
                finding,
            });
        }
        Ok(())
    }

    pub(super) fn refused_pointer(&mut self, call: &Call, what: &str) -> Answer {
        let message = format!("`{}` is given {what}", call.name);
        let finding = self.of_call(Kind::OutOfBounds, message, Code::InvalidValue)?;
        self.report_finding(Finding { space: Some(Space::Global), ..finding })
    }

    /// Forgets the errors that a call which succeeds shows the program to know of: it asks for the
    /// last error or for one's text, or it tries again a launch that returned one.
    pub(super) fn note_fetched(&mut self, call: &Call) {
        self.unfetched.retain(|error| match call.name {
            _ if error.thread != call.thread => true,
            "cudaGetLastError" | "cudaPeekAtLastError" => false,
            "cudaGetErrorName" | "cudaGetErrorString" => error.code as u32 != call.words[0] as u32,
            _ => !(error.was_returned && call.launched() == Some(error.kernel)),
        });
    }

    /// Once the program has ended.
    pub fn report_unfetched(&mut self) -> Answer {
        let errors = std::mem::take(&mut self.unfetched);
        errors.into_iter().try_for_each(|error| self.report_finding(error.finding))
    }

    fn of_call(&self, kind: Kind, message: String, code: Code) -> Answer<Finding> {
        let mut details = vec![format!("the call fails with {}", code.name())];
        let place = |(file, line): &(String, u32)| format!("{}:{line}", file_name(file));
        let callers = Vec::from_iter(self.host.callers()?.iter().map(place)).join(", from ");
        details.extend((!callers.is_empty()).then(|| format!("it is made at {callers}")));
        Ok(Finding { kind, message, details, ..Finding::default() })
    }

    fn report_finding(&self, finding: Finding) -> Answer {
        let findings = vec![finding];
        self.report_call(Report { verdict: Verdict::Findings, findings, ..Report::default() })
    }
}

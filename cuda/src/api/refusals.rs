//! Calls that fail. Most are the program's to handle, but a copy, a fill or a launch that it never
//! hears of leaves its results wrong.

use warpsift_device::{Answer, Callers, Checked, Code, Failure, Host, Kind as Memory};
use warpsift_ir::{Space, counted, file_name};
use warpsift_sim::{Finding, Kind, Report, Verdict};

use super::{Api, Call, Runtime, errors};

/// A launch that was refused, until the program asks for an error.
pub struct UnfetchedError {
    thread: u64,
    /// The kernel, the graph or the library's handle.
    subject: u64,
    number: u32,
    /// The launch's own result held the code, as that of `<<<>>>` cannot.
    was_returned: bool,
    finding: Finding,
}

impl Call {
    /// What the call launches, if it does.
    fn launched(&self) -> Option<u64> {
        match self.stem {
            "LaunchKernel" | "LaunchCooperativeKernel" | "GraphLaunch" => Some(self.words[0]),
            "LaunchKernelExC" | "LaunchKernelEx" => Some(self.words[1]),
            _ if self.api == Api::Blas
                && ["emm", "emv", "Matmul"].iter().any(|it| self.stem.contains(it)) =>
            {
                Some(self.words[0])
            }
            _ => None,
        }
    }
}

fn listed(callers: &Callers) -> Option<String> {
    let place = |(file, line): &(String, u32)| format!("{}:{line}", file_name(file));
    (!callers.is_empty()).then(|| Vec::from_iter(callers.iter().map(place)).join(", from "))
}

impl Runtime<'_> {
    /// Turns what came of a call into what it returns.
    pub(super) fn conclude(&mut self, call: &Call, result: Answer<u64>) -> Answer<u64> {
        let code = match result {
            Ok(value) => {
                self.note_fetched(call);
                return Ok(value);
            }
            // Answers that a program asks for.
            Err(Failure::Refused(Code::NotReady, _)) => return Ok(Code::NotReady as u64),
            Err(Failure::Refused(code, reason)) => {
                if !reason.is_empty() {
                    self.refused(call, code, &reason)?;
                }
                code
            }
            Err(Failure::OutOfBounds(what)) => {
                let message = format!("{} is given {what}", call.quoted());
                let finding = self.of_call(call, Kind::OutOfBounds, message, Code::InvalidValue)?;
                self.report_finding(Finding { space: Some(Space::Global), ..finding })?;
                Code::InvalidValue
            }
            Err(Failure::Faulted(code)) => code,
            // In Python these are exceptions, and a suite goes on to its next test.
            Err(Failure::Unsupported(error)) if self.host().python.is_some() => {
                self.device.host.report(Checked::of_error(error))?;
                Code::NotSupported
            }
            Err(Failure::Ended) if self.host().python.is_some() => Code::LaunchFailure,
            Err(other) => return Err(other),
        };
        if call.api == Api::Runtime {
            self.thread(call).last_error = Some(code);
        }
        Ok(errors::number(call.api, code).into())
    }

    fn refused(&mut self, call: &Call, code: Code, reason: &str) -> Answer {
        if ["Memcpy", "Memset"].iter().any(|start| call.stem.starts_with(start)) {
            let message = format!("{} is refused: {reason}", call.quoted());
            let finding = self.of_call(call, Kind::InvalidOperation, message, code)?;
            return self.report_finding(finding);
        }
        let name = call.name.trim_start_matches('_');
        self.device
            .host
            .runner()
            .warn(&format!("{name} returned {}: {reason}", errors::name(call, code)));
        let Some(subject) = call.launched() else { return Ok(()) };
        if !self.unfetched.iter().any(|it| (it.thread, it.subject) == (call.thread, subject)) {
            let kernel =
                self.kernel(call, subject).map(|it| format!("a launch of `{}`", it.name()));
            let what = kernel.unwrap_or_else(|_| call.quoted());
            let message = format!("{what} is refused, and its error is never fetched: {reason}");
            let finding = self.of_call(call, Kind::InvalidOperation, message, code)?;
            // Before CUDA 13, `<<<>>>` is a call of `cudaLaunchKernel`.
            let (thread, was_returned) =
                (call.thread, !["cudaLaunchKernel", "hipLaunchKernel"].contains(&name));
            let number = errors::number(call.api, code);
            self.unfetched.push(UnfetchedError { thread, subject, number, was_returned, finding });
        }
        Ok(())
    }

    /// Forgets the errors that a call which succeeds shows the program to know of: it asks for the
    /// last error or for one's text, or it tries again a launch that returned one.
    fn note_fetched(&mut self, call: &Call) {
        self.unfetched.retain(|error| match call.stem {
            _ if error.thread != call.thread => true,
            "GetLastError" | "PeekAtLastError" => false,
            "GetErrorName" | "GetErrorString" | "GetStatusName" | "GetStatusString" => {
                error.number != call.words[0] as u32
            }
            _ => !(error.was_returned && call.launched() == Some(error.subject)),
        });
    }

    /// Once the program has ended.
    pub(super) fn report_unfetched(&mut self) -> Answer {
        let errors = std::mem::take(&mut self.unfetched);
        errors.into_iter().try_for_each(|error| self.report_finding(error.finding))
    }

    /// Of one GPU or of all: one finding for each place that allocates, if that was asked for.
    pub(super) fn report_leaks(&mut self, gpu: Option<u32>) -> Answer {
        let mut leaks = indexmap::IndexMap::<_, (&str, u64, u64)>::new();
        let is_wanted = self.host().settings.leak_check;
        for (buffer, allocation) in self
            .device
            .memory
            .live()
            .filter(|it| is_wanted && gpu.is_none_or(|gpu| gpu == it.1.gpu))
        {
            if buffer.description.is_unnamed && allocation.kind != Memory::Registered {
                let leak =
                    leaks.entry(&buffer.description.allocated_at).or_insert((&buffer.name, 0, 0));
                (leak.1, leak.2) = (leak.1 + 1, leak.2 + allocation.bytes);
            }
        }
        let finding = |(callers, (name, count, bytes))| {
            let size = format!("{} in {}", counted(bytes, "byte"), counted(count, "allocation"));
            Finding {
                kind: Kind::InvalidOperation,
                message: format!("`{name}` is never freed"),
                details: vec![
                    listed(callers).map_or(size.clone(), |at| format!("{size}, made at {at}")),
                ],
                ..Finding::default()
            }
        };
        Vec::from_iter(leaks.into_iter().map(finding))
            .into_iter()
            .try_for_each(|it| self.report_finding(it))
    }

    fn of_call(&mut self, call: &Call, kind: Kind, message: String, code: Code) -> Answer<Finding> {
        let mut details = vec![format!("the call fails with {}", errors::name(call, code))];
        details
            .extend(listed(&self.device.host.callers()?).map(|at| format!("it is made at {at}")));
        Ok(Finding { kind, message, details, ..Finding::default() })
    }

    fn report_finding(&mut self, finding: Finding) -> Answer {
        let report =
            Report { verdict: Verdict::Findings, findings: vec![finding], ..Report::default() };
        self.device.host.report(Checked::of_call(report))
    }
}

//! Streams, events and waits. A query always finds the work done, so it is a wait.

use super::Call;
use crate::cuda::Runtime;
use crate::cuda::failure::Answer;

/// There is no time here. A constant keeps output the same in every run, and rates finite.
const ELAPSED_MILLISECONDS: f32 = 1.0;

impl Runtime<'_> {
    pub(super) fn stream_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, ..] = call.words;
        match call.name {
            "cudaDeviceSynchronize" | "cudaThreadSynchronize" => self.wait_for_device()?,
            "cudaStreamSynchronize" | "cudaStreamQuery" => {
                self.wait_for_stream(self.stream(call, a)?)?;
            }
            "cudaStreamCreate" => self.host.write_word(a, self.streams.create(0, 0))?,
            "cudaStreamCreateWithFlags" => {
                self.host.write_word(a, self.streams.create(b as _, 0))?
            }
            "cudaStreamCreateWithPriority" => {
                self.host.write_word(a, self.streams.create(b as u32, c as u32))?;
            }
            "cudaStreamDestroy" => self.streams.destroy(a)?,
            "cudaStreamGetFlags" | "cudaStreamGetPriority" => {
                let stream = self.streams.get(self.stream(call, a)?);
                let value =
                    if call.name.ends_with("Flags") { stream.flags } else { stream.priority };
                self.host.write_int(b, value)?;
            }
            "cudaStreamGetId" => self.host.write_word(b, self.stream(call, a)?)?,
            "cudaStreamGetDevice" | "cudaStreamIsCapturing" => {
                self.stream(call, a)?;
                self.host.write_int(b, 0)?;
            }
            "cudaStreamWaitEvent" => {
                let event = self.streams.event(b)?.clone();
                self.streams.mark(self.stream(call, a)?, &event);
            }
            "cudaLaunchHostFunc" => self.call_back(self.stream(call, a)?, b, [c, 0, 0])?,
            "cudaStreamAddCallback" => self.call_back(self.stream(call, a)?, b, [a, 0, c])?,
            "cudaEventCreate" | "cudaEventCreateWithFlags" => {
                self.host.write_word(a, self.streams.create_event())?;
            }
            "cudaEventDestroy" => self.streams.destroy_event(a)?,
            "cudaEventRecord" | "cudaEventRecordWithFlags" => {
                *self.streams.event(a)? = self.streams.now(self.stream(call, b)?);
            }
            "cudaEventSynchronize" | "cudaEventQuery" => self.wait_for_event(a)?,
            "cudaEventElapsedTime" => {
                [b, c].into_iter().try_for_each(|event| self.wait_for_event(event))?;
                self.host.write_int(a, ELAPSED_MILLISECONDS.to_bits())?;
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    fn wait_for_event(&mut self, event: u64) -> Answer {
        let until = self.streams.event(event)?.clone();
        self.wait(&until)
    }

    /// The function runs at once, on the calling thread, after all that it follows.
    fn call_back(&mut self, stream: u64, function: u64, arguments: [u64; 3]) -> Answer {
        let until = self.streams.now(stream);
        self.run_early(&until)?;
        self.host.call(function, arguments)
    }
}

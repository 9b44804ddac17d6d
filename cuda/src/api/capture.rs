//! Capturing a stream's work into a graph.

use warpsift_device::{Answer, Code, Handle};

use super::{Call, Runtime};

/// Of `cudaStreamCaptureMode`.
const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;
const SET_DEPENDENCIES: u32 = 1;

impl Call {
    /// Whether it is the variant with the data of edges, which the driver numbers thus.
    pub(super) fn has_edge_data(&self, since_version: u8) -> bool {
        self.version >= since_version || !(self.is_driver() || self.is_cuda_12 || self.is_hip)
    }
}

impl Runtime<'_> {
    pub(super) fn capture_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, f, g, ..] = call.words;
        match call.stem {
            "StreamBeginCapture" => {
                let graph = self.device.graphs.create();
                self.begin_capture(call, graph, Vec::new(), b as u32)?;
            }
            "StreamBeginCaptureToGraph" => {
                self.begin_capture(call, b, self.host().read_words(c, e)?, f as u32)?
            }
            "StreamEndCapture" => {
                let stream = self.stream(call, a)?;
                let graph = self.device.end_capture(stream);
                self.captures.remove(&stream);
                self.host().offer_word(b, *graph.as_ref().unwrap_or(&0))?;
                graph?;
            }
            "StreamIsCapturing" => self.describe_capture(call, [b, 0, 0, 0, 0, 0])?,
            "StreamGetCaptureInfo" if call.has_edge_data(3) => {
                self.describe_capture(call, [b, c, d, e, f, g])?
            }
            "StreamGetCaptureInfo" if call.version == 2 => {
                self.describe_capture(call, [b, c, d, e, 0, f])?
            }
            "StreamGetCaptureInfo" => self.describe_capture(call, [b, c, 0, 0, 0, 0])?,
            "StreamUpdateCaptureDependencies" => {
                let (count, flags) = if call.has_edge_data(2) { (d, e) } else { (c, d) };
                let (nodes, stream) = (self.host().read_words(b, count)?, self.stream(call, a)?);
                let capture = self.device.streams.capture_of(stream)?;
                let (_, frontier) = capture.ok_or_else(|| {
                    Code::IllegalState.because("the stream is not being captured")
                })?;
                frontier.retain(|node| flags as u32 != SET_DEPENDENCIES && !nodes.contains(node));
                frontier.extend(nodes);
            }
            "ThreadExchangeStreamCaptureMode" => {
                let [mode] = self.host().ints(a)?;
                let before = std::mem::replace(&mut self.thread(call).capture_mode, mode);
                self.host().write_int(a, before)?;
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    fn begin_capture(
        &mut self,
        call: &Call,
        graph: Handle,
        after: Vec<Handle>,
        mode: u32,
    ) -> Answer {
        let stream = self.stream(call, call.words[0])?;
        self.device.begin_capture(stream, graph, after)?;
        self.captures.insert(stream, (call.thread, mode));
        Ok(())
    }

    fn describe_capture(
        &mut self,
        call: &Call,
        [status, id, graph, nodes, edges, count]: [u64; 6],
    ) -> Answer {
        let stream = self.stream(call, call.words[0])?;
        let Some((capture, frontier)) = self.device.streams.capture_of(stream)? else {
            return self.host().write_int(status, 0);
        };
        let (state, numbers) =
            (1 + u32::from(capture.is_invalid), [capture.id, capture.graph, frontier.len() as u64]);
        let frontier = Vec::from_iter(frontier.iter().flat_map(|node| node.to_le_bytes()));
        let list = if nodes == 0 { 0 } else { self.constant(&frontier)? };
        self.host().write_int(status, state)?;
        let mut results =
            [id, graph, count].into_iter().zip(numbers).chain([(nodes, list), (edges, 0)]);
        results.try_for_each(|(out, value)| self.host().offer_word(out, value))
    }

    /// For a call that is no part of any stream, and so would be missing from a graph.
    pub(super) fn refuse_in_capture(&mut self, call: &Call) -> Answer {
        let own = self.thread(call).capture_mode;
        let forbids = |&(thread, mode): &(u64, u32)| match thread == call.thread {
            true => own != RELAXED && mode != RELAXED,
            false => own == GLOBAL && mode == GLOBAL,
        };
        self.device.streams.refuse_during(|origin| self.captures.get(&origin).is_some_and(forbids))
    }
}

//! Streams whose work goes into a graph, and is not run.

use crate::streams::{Capture, Member};
use crate::{Answer, Code, Device, Handle, Host, Step, Streams};

impl Streams {
    /// The capture that a stream is in, and the nodes that its next one will follow.
    pub fn capture_of(&mut self, stream: Handle) -> Answer<Option<(&Capture, &mut Vec<Handle>)>> {
        self.get(stream)?;
        let member = self.streams.get_mut(&stream).and_then(|it| it.capture.as_mut());
        Ok(member.and_then(|Member { id, frontier }| {
            Some((self.captures.iter().find(|capture| capture.id == *id)?, frontier))
        }))
    }

    pub fn is_any_captured(&self) -> bool {
        !self.captures.is_empty()
    }

    /// Returns whether that capture still goes on.
    pub(crate) fn invalidate(&mut self, member: &Member) -> bool {
        let capture = self.captures.iter_mut().find(|capture| capture.id == member.id);
        capture.map(|capture| capture.is_invalid = true).is_some()
    }

    /// For a call that the captures which began in these streams forbid.
    pub fn refuse_during(&mut self, forbids: impl Fn(Handle) -> bool) -> Answer {
        let mut is_allowed = true;
        for capture in self.captures.iter_mut().filter(|capture| forbids(capture.origin)) {
            (capture.is_invalid, is_allowed) = (true, false);
        }
        Code::CaptureUnsupported.unless(is_allowed, "a stream is being captured")
    }

    /// For work that must really be done, in this stream.
    pub(crate) fn refuse_if_capturing(&mut self, stream: Handle) -> Answer {
        if self.captures.is_empty() {
            return Ok(());
        }
        if let Some(member) = self.get(stream)?.capture.clone() {
            self.invalidate(&member);
            return Err(Code::CaptureUnsupported.because("the stream is being captured"));
        }
        let (gpu, is_legacy) = (self.get(stream)?.gpu, self.is_legacy(stream));
        let followed = self.streams.values().filter(|it| it.is_blocking && it.gpu == gpu);
        let followed = followed.filter(|_| is_legacy).filter_map(|it| it.capture.clone());
        let followed = Vec::from_iter(followed);
        followed.iter().for_each(|member| _ = self.invalidate(member));
        let rule = "the legacy stream would follow a blocking stream that is being captured";
        Code::CaptureImplicit.unless(followed.is_empty(), rule)
    }

    /// Makes a stream follow an event within a capture. Returns whether either is in one.
    pub(crate) fn joins_capture(&mut self, stream: Handle, event: Handle) -> Answer<bool> {
        let is_recorded = self.event(event)?.clock.is_some();
        let (own, theirs) = (self.get(stream)?.capture.clone(), self.event(event)?.capture.clone());
        let goes_on = |member: &Member| self.captures.iter().any(|it| it.id == member.id);
        let joined = match (own, theirs) {
            (None, None) => return Ok(false),
            (Some(own), None) if is_recorded => {
                self.invalidate(&own);
                return Err(Code::CaptureIsolation.because("the event is from outside the capture"));
            }
            (Some(own), None) => own,
            (_, Some(theirs)) if !goes_on(&theirs) => {
                return Err(Code::InvalidValue.because("the event is of a capture that has ended"));
            }
            (None, Some(theirs)) if self.is_legacy(stream) => {
                self.invalidate(&theirs);
                return Err(Code::CaptureImplicit.because("the legacy stream cannot be captured"));
            }
            (None, Some(theirs)) => theirs,
            (Some(own), Some(theirs)) if own.id != theirs.id => {
                [own, theirs].iter().for_each(|member| _ = self.invalidate(member));
                return Err(Code::CaptureMerge.because("the event is of another capture"));
            }
            (Some(mut own), Some(mut theirs)) => {
                theirs.frontier.retain(|node| !own.frontier.contains(node));
                own.frontier.append(&mut theirs.frontier);
                own
            }
        };
        self.get(stream)?.capture = Some(joined);
        Ok(true)
    }
}

impl<H: Host> Device<H> {
    /// The stream's work will follow `after`, in a graph.
    pub fn begin_capture(&mut self, stream: Handle, graph: Handle, after: Vec<Handle>) -> Answer {
        let streams = &mut self.streams;
        let rule = "the legacy stream cannot be captured";
        Code::CaptureUnsupported.unless(!streams.is_legacy(stream), rule)?;
        Code::IllegalState
            .unless(streams.get(stream)?.capture.is_none(), "it is being captured")?;
        self.graphs.get(graph)?;
        let id = streams.new_handle();
        streams.get(stream)?.capture = Some(Member { id, frontier: after });
        streams.captures.push(Capture { id, graph, is_invalid: false, origin: stream });
        Ok(())
    }

    /// Returns the graph.
    pub fn end_capture(&mut self, stream: Handle) -> Answer<Handle> {
        let Some((&Capture { id, graph, is_invalid, origin }, frontier)) =
            self.streams.capture_of(stream)?
        else {
            return Err(Code::IllegalState.because("the stream is not being captured"));
        };
        if origin != stream {
            self.streams.invalidate(&Member { id, frontier: Vec::new() });
            return Err(Code::CaptureUnmatched.because("the capture began in another stream"));
        }
        let joined = self.graphs.get(graph)?.ancestors(frontier);
        let members = self.streams.streams.values_mut();
        let members = members.filter_map(|it| it.capture.take_if(|member| member.id == id));
        let ends = Vec::from_iter(members.flat_map(|member| member.frontier));
        self.streams.captures.retain(|capture| capture.id != id);
        Code::CaptureInvalidated.unless(!is_invalid, "an earlier call of the capture failed")?;
        let rule = "a stream of the capture has work that its first stream does not wait for";
        Code::CaptureUnjoined.unless(ends.iter().all(|node| joined.contains(node)), rule)?;
        Ok(graph)
    }

    pub fn is_capturing(&mut self, stream: Handle) -> Answer<bool> {
        Ok(self.streams.get(stream)?.capture.is_some())
    }

    /// Adds a node to the capture that a stream is in.
    pub fn capture(&mut self, stream: Handle, step: Step) -> Answer {
        let gpu = self.streams.get(stream)?.gpu;
        let Some((capture, frontier)) = self.streams.capture_of(stream)? else {
            return Err(Code::IllegalState.because("the stream is not being captured"));
        };
        let rule = "an earlier call of the capture failed";
        Code::CaptureInvalidated.unless(!capture.is_invalid, rule)?;
        *frontier = vec![self.graphs.add_node(capture.graph, gpu, step, frontier.clone())?];
        Ok(())
    }
}

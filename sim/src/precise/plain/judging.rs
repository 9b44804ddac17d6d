//! Hands each access to the shadow of its memory, and to whatever else follows accesses.

use super::*;

/// A buffer up to this size has a shadow even if it is only read.
const SMALL_BUFFER: usize = 1 << 16;

impl<'a> Machine<'a, '_> {
    pub(in crate::precise) fn read_judged(
        &mut self,
        viewpoint: &Viewpoint,
        region: Region,
        offset: usize,
        record: Record,
    ) -> Value {
        let tainted = self.judge(viewpoint, region, offset / LINE_BYTES, record);
        let mut value = self.read(region, offset, record.size.into());
        self.apply_taints(
            &tainted,
            lowest(record.lanes),
            record.start.into(),
            record.size.into(),
            &mut value,
        );
        value
    }

    pub(in crate::precise) fn write_judged(
        &mut self,
        viewpoint: &Viewpoint,
        region: Region,
        offset: usize,
        mut record: Record,
        element: usize,
        value: &Value,
    ) {
        record.current = self.write(
            (record.epoch(), record.pc),
            region,
            offset,
            record.size.into(),
            element,
            value,
        ) << record.start;
        self.judge(viewpoint, region, offset / LINE_BYTES, record);
    }

    #[inline]
    pub(in crate::precise) fn apply_taints(
        &mut self,
        tainted: &Tainted,
        lane: usize,
        start: usize,
        size: usize,
        value: &mut Value,
    ) {
        for &(bytes, _, taint) in tainted.iter().filter(|(_, lanes, _)| lanes >> lane & 1 == 1) {
            let bytes = bytes >> start & span(0, size);
            for (word, mark) in value.marks[..size.div_ceil(4)].iter_mut().enumerate() {
                *mark = self.detector.taints.taint(*mark, (bytes >> (4 * word)) as u32, taint);
            }
        }
    }

    /// Marks the bytes of shared memory that lanes have raced to store.
    #[inline]
    pub(in crate::precise) fn taint_stored(
        &mut self,
        region: Region,
        line: usize,
        tainted: &Tainted,
    ) {
        let Region::Shared(slot) = region else { return };
        for &(bytes, _, taint) in tainted {
            let marks = &mut self.shareds[slot].memory.marks[line * LINE_BYTES / 4..];
            for (word, mark) in marks.iter_mut().take(LINE_BYTES / 4).enumerate() {
                *mark = self.detector.taints.taint(*mark, (bytes >> (4 * word)) as u32, taint);
            }
        }
    }

    /// Shows a plain access, already made if it is a write, to the detectors.
    pub(in crate::precise) fn judge(
        &mut self,
        viewpoint: &Viewpoint,
        region: Region,
        line: usize,
        record: Record,
    ) -> Tainted {
        self.account(viewpoint.at, region, line, &record, false);
        if !record.writes() && self.stays_unwritten(region) {
            return Tainted::new();
        }
        self.shadow(region);
        self.with_line(viewpoint, region, line, |detector, line, now| {
            if record.writes() {
                line.overwrite_histories(record.bytes, 0);
            }
            detector.plain(line, now, record)
        })
    }

    /// Whether a memory is large and is taken not to be written, so that its reads go unrecorded.
    pub(in crate::precise) fn stays_unwritten(&mut self, region: Region) -> bool {
        let Region::Buffer(index) = region else { return false };
        let (buffer, bytes) =
            (&mut self.buffers[index as usize], self.memory.buffers[index as usize].bytes.len());
        if buffer.watching == Watching::Untouched
            && bytes > SMALL_BUFFER
            && !self.policy.is_exhaustive
            && !self.detector.rerun_settings.written.contains(&index)
        {
            buffer.watching = Watching::ReadUnrecorded;
        }
        buffer.watching == Watching::ReadUnrecorded
    }

    /// Gives a memory its shadow. If reads have gone unrecorded, the run must start again.
    #[inline]
    pub(in crate::precise) fn shadow(&mut self, region: Region) -> &mut Shadow {
        let index = match region {
            Region::Shared(slot) => return &mut self.shareds[slot].shadow,
            Region::Buffer(index) => index,
        };
        let buffer = &mut self.buffers[index as usize];
        if buffer.watching == Watching::ReadUnrecorded {
            self.detector.rerun_settings.written.insert(index);
            self.detector.must_restart = true;
        }
        if std::mem::replace(&mut buffer.watching, Watching::Shadowed) != Watching::Shadowed {
            buffer.shadow.clear(self.memory.buffers[index as usize].bytes.len());
        }
        &mut buffer.shadow
    }

    /// What every access to shared state means to loops, lifetimes, the probe and the chooser.
    pub(in crate::precise) fn account(
        &mut self,
        at: At,
        region: Region,
        line: usize,
        record: &Record,
        is_strong: bool,
    ) {
        let bytes = line * LINE_BYTES + lowest(record.bytes)
            ..(line + 1) * LINE_BYTES - record.bytes.leading_zeros() as usize;
        if !self.warp(at).spins.is_empty() {
            self.watch(at, region, bytes.clone(), record, is_strong);
        }
        if let Region::Shared(slot) = region {
            if slot != at.slot && record.agent.is_warp() {
                self.visit(at, slot, record.epoch(), record.pc, record.lanes);
            }
            if !self.shareds[slot].mbarriers.is_empty() {
                self.reuse_barrier_bytes(at, slot, line, record);
            }
        }
        if let (Region::Buffer(buffer), true) = (region, record.writes()) {
            self.require_writable(at, record.pc, record.lanes, buffer);
        }
        if self.probe.is_some() {
            self.trace_access(at, region, line, record, is_strong);
        }
        if self.policy.is_exhaustive && (is_strong || self.policy.plain_is_weak) {
            self.chooser.touches(Touch {
                object: self.object(region),
                bytes,
                writes: record.writes(),
            });
        }
    }

    /// A number for a memory that is the same in every schedule.
    pub(in crate::precise) fn object(&self, region: Region) -> u64 {
        match self.memory_id(region) {
            MemoryId::Buffer(index) => 4 * u64::from(index),
            MemoryId::Shared(cta) => 4 * u64::from(cta) + 1,
        }
    }

    /// The memory must have a shadow.
    #[inline]
    pub(in crate::precise) fn with_line<T>(
        &mut self,
        viewpoint: &Viewpoint,
        region: Region,
        line: usize,
        work: impl FnOnce(&mut Detector<'a>, &mut Line, &Accessor) -> T,
    ) -> T {
        let memory_id = self.memory_id(region);
        let (shadow, retired) = match region {
            Region::Buffer(index) => (&mut self.buffers[index as usize].shadow, 0),
            Region::Shared(slot) => (&mut self.shareds[slot].shadow, self.ctas[slot].state.retired),
        };
        let Viewpoint { at, view, issued, completed } = *viewpoint;
        let warp = &self.ctas[at.slot].warps[at.warp];
        let completed = completed.unwrap_or(&warp.order.completed);
        let now = Accessor {
            who: warp.order.who,
            view,
            issued,
            completed,
            collective: warp.collective,
            convergence: &warp.convergence,
            live: warp.live,
            memory_id,
            line,
            retired,
        };
        work(&mut self.detector, shadow.line(line), &now)
    }
}

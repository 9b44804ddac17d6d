//! Loads and stores, in every region.

use fearless_simd::dispatch;
use warpsift_ir::address::PARAM_WINDOW;
use warpsift_ir::{Access, Buffer, NoteClass, Operand, Reg, Space};

use super::epochs::{Kind, bits_of};
use super::global::{Buffers, Cursor};
use super::lanes::Lanes;
use super::overlay::Writing;
use super::records::Role;
use super::regions::Reach;
use super::run::{BLOCK_LINES, Run, copy_piece};
use super::transfer::{Transfer, Word};
use super::{Cluster, Doubt, Proved, RerunSetting, doubt_unless};
use crate::code::plane;
use crate::exec::rounded_away;
use crate::memory::{Region, is_written};

impl Cluster<'_> {
    #[inline(always)]
    pub fn load(
        &mut self,
        access: &Access,
        outputs: &[Reg],
        lanes: &Lanes,
        memory: &Buffers,
    ) -> Proved {
        let is_poll = self.setup.is_unfollowed(self.pc);
        if access.address.space == Space::Shared && !is_poll {
            let reach = self.own_shared(Reach::of(self.pc, access), lanes);
            return self.load_shared((self.cta.rank, reach), outputs, lanes);
        }
        self.load_anywhere(access, is_poll, outputs, lanes, memory)
    }

    #[inline(never)]
    fn load_anywhere(
        &mut self,
        access: &Access,
        is_poll: bool,
        outputs: &[Reg],
        lanes: &Lanes,
        memory: &Buffers,
    ) -> Proved {
        let rerun_settings = self.setup.rerun_settings;
        self.for_each_region(
            Reach::of(self.pc, access),
            outputs,
            lanes,
            memory,
            |this, region, reach, lanes| {
                let poll = |this: &Self| this.strong(access, None, (&[], outputs));
                match region {
                    Region::Shared(_) if access.non_coherent => {
                        return Err(Doubt::RestrictScope.into());
                    }
                    Region::Shared(rank) if is_poll => {
                        doubt_unless(
                            rerun_settings.contends_in_shared,
                            RerunSetting::ContendsInShared,
                        )?;
                        return this.strong_in_shared(&poll(this), (rank, reach), lanes);
                    }
                    Region::Buffer(buffer) if is_poll => {
                        doubt_unless(
                            rerun_settings.contends_in_global,
                            RerunSetting::ContendsInGlobal,
                        )?;
                        return this.strong_in_global(&poll(this), buffer, lanes, memory);
                    }
                    Region::Shared(rank) => return this.load_shared((rank, reach), outputs, lanes),
                    Region::Local => this.load_local(access.bytes(), outputs),
                    Region::Param => {
                        this.load_from(&this.plan.launch.arguments, reach.bytes, outputs)
                    }
                    // A loop that it can end must see each write at once.
                    Region::Buffer(number)
                        if this.setup.is_poll(this.pc)
                            && !memory.is_recorded(number)
                            && memory.will_read(number, this.setup)?.is_none() =>
                    {
                        return Err(RerunSetting::Recorded(number as u32).into());
                    }
                    Region::Buffer(number) => match memory.will_read(number, this.setup)? {
                        Some(buffer) => this.load_untracked(buffer, reach.bytes, outputs),
                        None => return this.load_tracked(number, access, outputs, memory),
                    },
                }
                Ok(())
            },
        )
    }

    /// From `self.places` in these bytes, which are all initialised.
    #[inline(always)]
    fn load_from(&mut self, contents: &[u8], bytes: usize, outputs: &[Reg]) {
        let (places, level) = (&self.places, self.plan.code.level);
        let transfer = Transfer { places, lanes: &places.lanes, bytes, level };
        transfer.load(contents, outputs, &mut self.cta.registers);
        outputs.iter().for_each(|&output| self.cta.marks.clear(output, &places.lanes));
    }

    /// From each lane's bytes in turn, lane 0 first.
    pub fn load_staged(&mut self, staged: &[u8], bytes: usize, outputs: &[Reg], lanes: &Lanes) {
        dispatch!(self.plan.code.level, simd => self.places.line_up(simd, lanes, bytes));
        self.load_from(staged, bytes, outputs);
    }

    fn load_local(&mut self, bytes: usize, outputs: &[Reg]) {
        let cta = &mut *self.cta;
        for (index, &output) in outputs.iter().enumerate() {
            let (word, into) = (Word::of(index, bytes), cta.registers.chunks_mut(output));
            let undefined = dispatch!(self.plan.code.level, simd => cta.local.load(simd, &self.places, word, into));
            cta.marks.assign(output, &self.places.lanes, &undefined);
        }
    }

    #[inline(always)]
    fn load_untracked(&mut self, buffer: &Buffer, size: usize, outputs: &[Reg]) {
        self.load_from(&buffer.bytes, size, outputs);
        let is_defined = |offset, count| is_written(buffer, offset..offset + count * size);
        let check = |_, count, offset| is_defined(offset, count).then_some(()).ok_or(());
        if buffer.unwritten.is_some() && self.places.for_each_run(size, check).is_err() {
            let undefined =
                self.places.lanes.filter(|lane| !is_defined(self.places.offset(lane), 1));
            outputs
                .iter()
                .for_each(|&output| self.cta.marks.assign(output, &undefined, &undefined));
        }
    }

    fn load_tracked(
        &mut self,
        buffer: usize,
        access: &Access,
        outputs: &[Reg],
        memory: &Buffers,
    ) -> Proved {
        let role = match access.non_coherent {
            true => Role::Frozen(true),
            false if self.setup.summary.uses.restrict_scopes => Role::Frozen(false),
            false if self.setup.is_strong(self.pc) => Role::Followed,
            false => Role::Read,
        };
        let (size, mut staged, mut undefined) =
            (access.bytes(), std::mem::take(&mut self.staged), Lanes::NONE);
        staged.resize(staged.len().max(self.plan.padded_threads() as usize * size), 0);
        let (mut cursor, places) = (memory.cursor(), self.take_places());
        dispatch!(self.plan.code.level, _ => places.for_each_run(size, #[inline(always)] |first_lane, count, offset| {
            let run = Run::of_lanes(buffer, first_lane, count, offset, size);
            let into = &mut staged[first_lane * size..][..count * size];
            if !self.read_tracked(&run, role, &mut cursor, into)? {
                for (lane, into) in (first_lane..).zip(into.chunks_mut(size)) {
                    if !self.peek(&Run::of_lane(buffer, lane, places.offset(lane), size), &mut cursor, into) {
                        undefined.insert(lane);
                    }
                }
            }
            Proved::Ok(())
        }))?;
        drop(cursor);
        let lanes = self.put_back_places(places);
        self.load_staged(&staged, size, outputs, &lanes);
        self.staged = staged;
        if !undefined.is_empty() {
            outputs
                .iter()
                .for_each(|&output| self.cta.marks.assign(output, &undefined, &undefined));
        }
        Ok(())
    }

    /// Reads from a buffer that is in blocks, and says whether all the bytes are initialised.
    #[inline(always)]
    pub fn read_tracked(
        &mut self,
        run: &Run,
        role: Role,
        cursor: &mut Cursor,
        into: &mut [u8],
    ) -> Proved<bool> {
        match cursor.is_recorded(run.buffer) {
            true => Ok(self.read_recorded(run, Some(role), cursor, into)),
            false => self.cta.overlay.read(run, matches!(role, Role::Frozen(_)), cursor, into),
        }
    }

    /// The same, for bytes whose read has been judged.
    fn peek(&mut self, run: &Run, cursor: &mut Cursor, into: &mut [u8]) -> bool {
        match cursor.is_recorded(run.buffer) {
            true => self.read_recorded(run, None, cursor, into),
            false => self.cta.overlay.peek(run, cursor, into),
        }
    }

    #[inline(never)]
    fn read_recorded(
        &mut self,
        run: &Run,
        role: Option<Role>,
        cursor: &mut Cursor,
        into: &mut [u8],
    ) -> bool {
        run.pieces().fold(true, |is_defined, (line, piece)| {
            let (block, index) = (cursor.block(run.buffer as u32, line as u32), line % BLOCK_LINES);
            if let Some(role) = role {
                let record = self.record_of(run, (line, &piece), role);
                self.judge_record(block.records(index), (run.buffer, line), record);
            }
            copy_piece(&mut into[run.part(line, &piece)], &block.line_mut(index, 0)[piece.clone()]);
            is_defined && block.unwritten(index) & bits_of(piece) == 0
        })
    }

    #[inline(always)]
    pub fn write_tracked(
        &mut self,
        run: &Run,
        data: &[u8],
        writing: Writing,
        cursor: &mut Cursor,
    ) -> Proved {
        match cursor.is_recorded(run.buffer) {
            true => self.write_recorded(run, data, writing, cursor),
            false => self.cta.overlay.write(run, data, writing)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn write_recorded(&mut self, run: &Run, data: &[u8], writing: Writing, cursor: &mut Cursor) {
        for (line, piece) in run.pieces() {
            let (block, index) = (cursor.block(run.buffer as u32, line as u32), line % BLOCK_LINES);
            let (data, bits) = (&data[run.part(line, &piece)], bits_of(piece.clone()));
            let bytes = &mut block.line_mut(index, bits)[piece.clone()];
            let is_equal = matches!(writing, Writing::EqualTo(_)) && bytes == data;
            copy_piece(bytes, data);
            let records = block.records(index);
            let role = match writing {
                Writing::Alone => Role::Sealed,
                _ if is_equal && self.is_equal_store(records, run, (line, &piece)) => {
                    self.rest_on_values(self.pc);
                    Role::EqualStore
                }
                _ => Role::Write,
            };
            let record = self.record_of(run, (line, &piece), role);
            self.judge_record(records, (run.buffer, line), record);
            if let Some(overwrites) = block.meetings.flags.overwrites.get_mut(&line) {
                overwrites.forget(bits);
            }
            if !block.meetings.flags.elements.is_empty() {
                block.meetings.flags.forget_messages(line, piece);
            }
        }
    }

    #[inline(always)]
    pub fn store(
        &mut self,
        access: &Access,
        inputs: &[Operand],
        lanes: &Lanes,
        memory: &Buffers,
    ) -> Proved {
        let is_strong = self.setup.is_strong(self.pc);
        let lanes = match self.setup.summary.butterflies.is_empty() {
            true => lanes,
            false => &self.without_rounded_away((access, inputs), lanes),
        };
        if access.address.space == Space::Shared && !is_strong {
            let reach = self.own_shared(Reach::of(self.pc, access), lanes);
            return self.store_shared((self.cta.rank, reach), inputs, lanes);
        }
        self.store_anywhere(access, is_strong, inputs, lanes, memory)
    }

    /// Leaves out the lanes whose store of a sum is replaced by one that is rounded otherwise (I3).
    #[inline(never)]
    fn without_rounded_away(&mut self, store: (&Access, &[Operand]), lanes: &Lanes) -> Lanes {
        let Some(butterfly) = self.setup.summary.butterflies.get(&self.pc) else { return *lanes };
        let (width, mut kept) = (self.plan.warp_width, *lanes);
        for (warp, own) in lanes.by_warp(width) {
            let replaced = rounded_away(butterfly, store, &self.cta.registers, (warp * width, own));
            kept.remove_in_warp(warp, width, replaced);
        }
        if kept != *lanes {
            self.note(NoteClass::ReductionRounding, [Some(self.actor(&(*lanes - kept))), None]);
        }
        kept
    }

    #[inline(never)]
    fn store_anywhere(
        &mut self,
        access: &Access,
        is_strong: bool,
        inputs: &[Operand],
        lanes: &Lanes,
        memory: &Buffers,
    ) -> Proved {
        let rerun_settings = self.setup.rerun_settings;
        let strong = |this: &Self| this.strong(access, None, (inputs, &[]));
        self.for_each_region(Reach::of(self.pc, access), &[], lanes, memory, |this, region, reach, lanes| match region {
            Region::Shared(rank) if is_strong && rerun_settings.contends_in_shared => {
                this.strong_in_shared(&strong(this), (rank, reach), lanes)
            }
            Region::Shared(rank) => {
                this.has_shared_flags |= is_strong;
                this.store_shared((rank, reach), inputs, lanes)
            }
            Region::Buffer(buffer) if is_strong && (rerun_settings.contends_in_global || memory.is_recorded(buffer)) => {
                this.strong_in_global(&strong(this), buffer, lanes, memory)
            }
            Region::Buffer(buffer) => this.store_global(buffer, reach.bytes, inputs, memory),
            Region::Local if access.purpose == warpsift_ir::Purpose::RedZone => Err(Doubt::Unsupported.into()),
            Region::Local => {
                let cta = &mut *this.cta;
                for (index, input) in inputs.iter().map(|&input| plane(input)).enumerate() {
                    let (word, from) = (Word::of(index, reach.bytes), cta.registers.chunks(input));
                    let (local, places, marked) = (&mut cta.local, &this.places, cta.marks.of(input));
                    dispatch!(this.plan.code.level, simd => local.store(simd, places, word, from, &marked));
                }
                Ok(())
            }
            Region::Param => Err(Doubt::OutOfBounds.into()),
        })
    }

    fn store_global(
        &mut self,
        buffer: usize,
        size: usize,
        inputs: &[Operand],
        memory: &Buffers,
    ) -> Proved {
        memory.will_write(buffer)?;
        inputs.iter().for_each(|&input| self.cta.marks.require(plane(input), &self.places.lanes));
        let writing = match (
            self.setup.summary.uses.restrict_scopes,
            self.setup.accepts_equal_stores_of(self.pc),
        ) {
            (true, _) => Writing::Alone,
            (false, true) => Writing::EqualTo(self.pc),
            (false, false) => Writing::As(Kind::Write),
        };
        let level = self.plan.code.level;
        if memory.is_recorded(buffer) {
            let (mut data, mut cursor, places) =
                (std::mem::take(&mut self.staged), memory.cursor(), self.take_places());
            Transfer::pack_into(
                level,
                (&places.lanes, size),
                inputs,
                &self.cta.registers,
                &mut data,
            );
            places.for_each_run(size, |first_lane, count, offset| {
                let run = Run::of_lanes(buffer, first_lane, count, offset, size);
                self.write_tracked(
                    &run,
                    &data[first_lane * size..][..count * size],
                    writing,
                    &mut cursor,
                )
            })?;
            self.put_back_places(places);
            self.staged = data;
            return Ok(());
        }
        let (places, cta) = (&self.places, &mut *self.cta);
        let data =
            Transfer::pack(level, (&places.lanes, size), inputs, &cta.registers, &mut self.staged);
        dispatch!(level, _ => places.for_each_run(size, #[inline(always)] |first_lane, count, offset| {
            let run = Run::of_lanes(buffer, first_lane, count, offset, size);
            cta.overlay.write(&run, &data[first_lane * size..][..count * size], writing)
        }))
    }

    /// Only promises about global memory can be proved, by each written byte being touched once.
    pub fn begin_restrict(
        &mut self,
        pointer: &[Operand],
        outputs: &[Reg],
        lanes: &Lanes,
    ) -> Proved {
        let &[_, high] = pointer else { return Err(Doubt::RestrictScope.into()) };
        let is_global = |lane: usize| (1..PARAM_WINDOW).contains(&self.word(high, lane));
        doubt_unless(lanes.iter().all(is_global), Doubt::RestrictScope)?;
        pointer.iter().for_each(|&word| self.cta.marks.require(plane(word), lanes));
        for lane in lanes.iter() {
            let words = [0, 1].map(|word| self.word(pointer[word], lane));
            for (&output, word) in outputs.iter().zip(words) {
                self.cta.registers.plane_mut(output)[lane] = word;
            }
        }
        outputs.iter().for_each(|&output| self.cta.marks.clear(output, lanes));
        Ok(())
    }
}

//! Takes the PTX out of machine code that was built with line information.
//!
//! A section holds the text, with comments, `.loc` and `.file` blanked. Two tables of lines give
//! each address its line of PTX and its line of source, which restores those without their columns.
//! The layout is observed, and not documented.

use std::collections::BTreeMap;
use std::fmt::Write;

use gimli::{AttributeValue, DebugLine, DebugLineOffset, LineInstruction, LineRow, LittleEndian};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};
use warpsift_readers::ptx::escaped_path;

pub const MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");
/// An extended opcode. Its first operand is the row, from 1, of the call that the next rows are in.
const INLINED_AT: u8 = 0x90;

#[derive(Clone, Copy)]
struct Row {
    address: u64,
    file: u64,
    line: u64,
    caller: Option<usize>,
}

/// The paths of files from the first, and the rows of each function.
type Table = (Vec<String>, Vec<Vec<Row>>);

/// The size of the file that has this header. Its tables of segments and sections come last.
pub fn bytes_of([.., segments, sections, sizes, counts]: [u64; 8]) -> u64 {
    let half = |word: u64, index: u32| word >> (16 * index) & 0xffff;
    let ends = [
        (segments, half(sizes, 3) * half(counts, 0)),
        (sections, half(counts, 1) * half(counts, 2)),
    ];
    ends.into_iter().map(|(start, bytes)| start.saturating_add(bytes)).max().unwrap_or(0)
}

fn table(section: &[u8]) -> Option<Table> {
    let mut program =
        DebugLine::new(section, LittleEndian).program(DebugLineOffset(0), 8, None, None).ok()?;
    let header = program.header().clone();
    let text = |value| match value {
        AttributeValue::String(text) => gimli::EndianSlice::to_string_lossy(&text).into_owned(),
        _ => String::new(),
    };
    let path = |file: &gimli::FileEntry<_>| {
        let folder = file.directory(&header).map(text).unwrap_or_default();
        escaped_path(&std::path::Path::new(&folder).join(text(file.path_name())))
    };
    let (mut row, mut instructions) = (LineRow::new(&header), header.instructions());
    let (mut functions, mut rows, mut caller) = (Vec::new(), Vec::new(), None);
    while let Some(instruction) = instructions.next_instruction(&header).ok()? {
        if let LineInstruction::UnknownExtended(gimli::DwLne(INLINED_AT), mut operands) =
            instruction
        {
            let number = gimli::leb128::read::unsigned(&mut operands).ok()? as usize;
            caller = number.checked_sub(1).filter(|&index| index < rows.len());
        } else if row.execute(instruction, &mut program).ok()? {
            let (address, file, line) =
                (row.address(), row.file_index(), row.line().map_or(0, u64::from));
            match row.end_sequence() {
                true => (functions.push(std::mem::take(&mut rows)), caller = None).0,
                false => rows.push(Row { address, file, line, caller }),
            }
            row.reset(&header);
        }
    }
    Some((header.file_names().iter().map(path).collect(), functions))
}

/// The directives that place an instruction at a row, outermost call first.
fn directives(rows: &[Row], index: usize) -> String {
    let chain = std::iter::successors(Some(rows[index]), |row| Some(rows[row.caller?]));
    let directive = |Row { file, line, caller, .. }| match caller.map(|it| rows[it]) {
        Some(call) => format!(
            ".loc {file} {line} 0, function_name $inlined, inlined_at {} {} 0 ",
            call.file, call.line
        ),
        None => format!(".loc {file} {line} 0 "),
    };
    Vec::from_iter(chain.map(directive)).into_iter().rev().collect()
}

/// By line of PTX, from 1.
fn places((_, of_ptx): &Table, (_, of_source): &Table) -> BTreeMap<usize, String> {
    let mut places = BTreeMap::new();
    for (code, source) in of_ptx.iter().zip(of_source) {
        for row in code {
            if let Some(index) =
                source.partition_point(|it| it.address <= row.address).checked_sub(1)
            {
                places.entry(row.line as usize).or_insert_with(|| directives(source, index));
            }
        }
    }
    places
}

/// `None` if it holds none.
pub fn ptx(cubin: &[u8]) -> Option<String> {
    let file = ElfFile64::<object::LittleEndian>::parse(cubin).ok()?;
    let section = |start: &str| {
        file.sections().find(|it| it.name().is_ok_and(|name| name.starts_with(start)))?.data().ok()
    };
    let text = String::from_utf8_lossy(section(".nv_debug_ptx_txt")?);
    let [of_ptx, of_source] = [".nv_debug_line_sass", ".debug_line"]
        .map(|it| section(it).and_then(table).unwrap_or_default());
    let (lines, places) = (Vec::from_iter(text.split('\0')), places(&of_ptx, &of_source));
    let (mut restored, mut depth, mut is_between) = (String::new(), 0, false);
    for (index, line) in lines.iter().map(|line| line.trim()).enumerate() {
        // Where a `.loc` stood, there is a blank line. So the lines up to the next share a place.
        let count = lines[index + 1..]
            .iter()
            .take_while(|it| line.is_empty() && !it.trim().is_empty())
            .count();
        if count > 0 && depth > 0 && is_between && !of_source.0.is_empty() {
            let own = places.range(index + 2..index + 2 + count);
            let touches_memory = |number: usize| lines[number - 1].contains('[');
            let best =
                own.max_by_key(|&(&number, _)| (touches_memory(number), std::cmp::Reverse(number)));
            restored += best.map_or(".loc 1 0 0", |(_, place)| place);
        }
        depth += line.matches('{').count() as isize - line.matches('}').count() as isize;
        is_between =
            if line.is_empty() { is_between } else { line.ends_with([';', '{', '}', ':']) };
        writeln!(restored, "{}", lines[index]).ok()?;
    }
    (1..)
        .zip(&of_source.0)
        .try_for_each(|(number, path)| writeln!(restored, ".file {number} \"{path}\""))
        .ok()?;
    Some(restored)
}

//! NumPy's `.npy` files, as flat little-endian bytes.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use npyz::{DType, Endianness, NpyHeader, Order, WriteOptions, WriterBuilder};
use warpsift_ir::{InputError, Type};

use super::fill::zeroed;

const CODES: [(&str, Type); 12] = [
    ("u1", Type::U8),
    ("i1", Type::I8),
    ("u2", Type::U16),
    ("i2", Type::I16),
    ("u4", Type::U32),
    ("i4", Type::I32),
    ("u8", Type::U64),
    ("i8", Type::I64),
    ("f2", Type::F16),
    ("f4", Type::F32),
    ("f8", Type::F64),
    ("b1", Type::U8),
];

const MAGIC: &[u8] = b"\x93NUMPY";
/// As in NumPy.
const MOST_HEADER_BYTES: usize = 10_000;
/// An array of numbers has two.
const MOST_BRACKETS: usize = 8;

/// A file whose header has been read.
pub struct Array {
    pub element: Type,
    pub bytes: u64,
    pub shape: Vec<u64>,
    is_big_endian: bool,
    path: PathBuf,
    reader: BufReader<File>,
}

impl Array {
    pub fn open(path: &Path) -> Result<Array, InputError> {
        Array::read_header(path).map_err(|error| cannot_read(path, &error))
    }

    fn read_header(path: &Path) -> io::Result<Array> {
        let mut reader = BufReader::with_capacity(128, File::open(path)?);
        let header = NpyHeader::from_reader(&bounded_header(&mut reader)?[..])?;
        let dtype = header.dtype();
        let unsupported = || {
            io::Error::other(format!(
                "no buffer has its dtype, {}; save a view of it as plain numbers, such as \
                 `array.view(numpy.float32)` of a `complex64`, or `array.view(numpy.uint8)` of any",
                dtype.descr()
            ))
        };
        let DType::Plain(ty) = &dtype else { return Err(unsupported()) };
        let code = format!("{}{}", ty.type_char().to_str(), ty.size_field());
        let &(_, element) = CODES.iter().find(|row| row.0 == code).ok_or_else(unsupported)?;
        let long_axes = header.shape().iter().filter(|&&extent| extent > 1).count();
        if header.order() == Order::Fortran && long_axes > 1 {
            let advice = "it is in Fortran order; save `numpy.ascontiguousarray` of it, or of its \
                transpose to keep its layout";
            return Err(io::Error::other(advice));
        }
        let extents = header.shape().iter();
        Ok(Array {
            element,
            bytes: extents.fold(element.bytes() as u64, |bytes, &n| bytes.saturating_mul(n)),
            shape: header.shape().to_vec(),
            is_big_endian: ty.endianness() == Endianness::Big,
            path: path.to_owned(),
            reader,
        })
    }

    pub fn read(mut self) -> Result<Vec<u8>, InputError> {
        // A damaged header must not cost the memory that it asks for.
        if self.path.metadata().is_ok_and(|file| file.is_file() && file.len() < self.bytes) {
            return Err(cannot_read(&self.path, &io::ErrorKind::UnexpectedEof.into()));
        }
        let mut bytes = zeroed(self.bytes)?;
        self.reader.read_exact(&mut bytes).map_err(|error| cannot_read(&self.path, &error))?;
        if self.is_big_endian {
            bytes.chunks_exact_mut(self.element.bytes()).for_each(<[u8]>::reverse);
        }
        Ok(bytes)
    }
}

/// The library's parser takes time exponential in a header's nesting, and trusts its numbers.
fn bounded_header(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = [0; 12];
    reader.read_exact(&mut start)?;
    let (text, length) = match start {
        _ if !start.starts_with(MAGIC) => return Ok(start.to_vec()),
        [.., 1, _, a, b, _, _] => (10, usize::from(u16::from_le_bytes([a, b]))),
        [.., a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
    };
    let refusal = || io::Error::other("its header is not that of an array of plain numbers");
    if !(2..=MOST_HEADER_BYTES).contains(&length) {
        return Err(refusal());
    }
    let mut header = start.to_vec();
    header.resize(text + length, 0);
    reader.read_exact(&mut header[start.len()..])?;
    let words = String::from_utf8_lossy(&header[text..]);
    let mut numbers = words.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty());
    let product = numbers.try_fold(1u64, |all, it| all.checked_mul(it.parse::<u64>().ok()?.max(1)));
    let is_plain = product.is_some() && words.matches(['{', '[', '(']).count() <= MOST_BRACKETS;
    if is_plain { Ok(header) } else { Err(refusal()) }
}

fn cannot_read(path: &Path, error: &io::Error) -> InputError {
    let path = path.display();
    InputError::new(match error.kind() {
        io::ErrorKind::UnexpectedEof => format!("cannot read {path}: it ends too early"),
        _ => format!("cannot read {path}: {error}"),
    })
}

/// The type that a file stores these elements as: itself, or raw bits where NumPy has none.
pub(crate) fn stored_type(element: Type) -> Type {
    match element {
        Type::Bf16 => Type::U16,
        Type::Tf32 => Type::F32,
        _ if CODES.iter().any(|&(_, ty)| ty == element) => element,
        _ => Type::U8,
    }
}

/// A whole file, of one dimension. Bytes that are not whole elements are stored as `u8`.
pub fn encode(element: Type, bytes: &[u8]) -> Vec<u8> {
    let is_whole = bytes.len().is_multiple_of(element.bytes());
    let stored = if is_whole { stored_type(element) } else { Type::U8 };
    let code = CODES.iter().find(|&&(_, ty)| ty == stored).map_or("u1", |(code, _)| code);
    let order = if stored.bytes() == 1 { '|' } else { '<' };
    let dtype = format!("{order}{code}").parse().expect("the table holds NumPy's codes");
    let mut file = WriteOptions::new_header_only()
        .dtype(DType::Plain(dtype))
        .shape(&[(bytes.len() / stored.bytes()) as u64])
        .writer(Vec::with_capacity(bytes.len() + 128))
        .write_header_only()
        .expect("writing to memory cannot fail");
    file.extend_from_slice(bytes);
    file
}

//! Makes small litmus tests in the PTX dialect from raw bytes. They come as text, so that a test
//! that shows a fault is its own reproduction.

use arbitrary::{Result, Unstructured};

const MAX_INSTRUCTIONS: usize = 8;

struct Generator<'u, 'a> {
    bytes: &'u mut Unstructured<'a>,
    /// Each store writes a value of its own, so an outcome shows which one each read saw.
    stores: u32,
    /// Of the thread being made.
    registers: u32,
    /// Whether plain accesses and narrow scopes are used. Without them, few tests race.
    is_careless: bool,
}

pub fn generate(bytes: &mut Unstructured) -> Result<String> {
    let (count, is_careless) = (*bytes.choose(&[2, 2, 2, 3, 3, 4])?, bytes.arbitrary()?);
    let has_barrier = bytes.ratio(1, 5)?;
    let mut generator = Generator { bytes, stores: 0, registers: 0, is_careless };
    let mut columns = Vec::new();
    for index in 0..count {
        let (cta, gpu) =
            *generator.bytes.choose(&[(0, 0), (0, 0), (1, 0), (1, 0), (2, 0), (0, 1)])?;
        let code = generator.thread(MAX_INSTRUCTIONS.div_ceil(count), has_barrier)?;
        columns.push([vec![format!("P{index}@cta {cta},gpu {gpu}")], code].concat());
    }
    let row = |at: usize| {
        let cells = columns
            .iter()
            .map(|column| format!("{:34}", column.get(at).map_or("", String::as_str)));
        cells.collect::<Vec<_>>().join("| ") + ";\n"
    };
    let rows = columns.iter().map(Vec::len).max().unwrap_or(0);
    Ok(format!("PTX generated\n{{}}\n{}", (0..rows).map(row).collect::<String>()))
}

impl Generator<'_, '_> {
    fn thread(&mut self, longest: usize, has_barrier: bool) -> Result<Vec<String>> {
        self.registers = 0;
        let (mut code, mut skips) = (Vec::new(), false);
        let length = self.bytes.int_in_range(longest / 2..=longest)?;
        let barrier_at = has_barrier.then(|| self.bytes.choose_index(length)).transpose()?;
        for at in 0..length {
            code.extend((barrier_at == Some(at)).then(|| "bar.cta.sync 0".to_owned()));
            if self.registers > 0
                && barrier_at.is_none_or(|it| it <= at)
                && self.bytes.ratio(1, 4)?
            {
                code.push(format!("beq r{}, 0, LC0", self.registers - 1));
                skips = true;
            }
            code.push(self.instruction(at > 0 && at + 1 < length)?);
        }
        code.extend(skips.then(|| "LC0:".to_owned()));
        Ok(code)
    }

    fn instruction(&mut self, may_fence: bool) -> Result<String> {
        const ATOMIC: [&str; 5] = ["relaxed", "relaxed", "acquire", "release", "acq_rel"];
        let location = self.bytes.choose(&["x", "y"])?;
        Ok(match self.bytes.int_in_range(0..=if may_fence { 12 } else { 8 })? {
            0..=2 => format!("ld.{} {}, {location}", self.access("acquire")?, self.register()),
            3..=5 => format!("st.{} {location}, {}", self.access("release")?, self.value()?),
            6 => {
                let (order, op) = (self.scoped(&ATOMIC)?, self.bytes.choose(&["add", "exch"])?);
                let value = self.value()?;
                format!("atom.{order}.{op} {}, {location}, {value}", self.register())
            }
            7 => {
                let (order, expected) = (self.scoped(&ATOMIC)?, self.bytes.int_in_range(0..=1)?);
                let value = self.value()?;
                format!("atom.{order}.cas {}, {location}, {expected}, {value}", self.register())
            }
            8 => format!(
                "red.{}.add {location}, {}",
                self.scoped(&["relaxed", "release"])?,
                self.value()?
            ),
            _ => format!("fence.{}", self.scoped(&["sc", "sc", "acq_rel", "acquire", "release"])?),
        })
    }

    fn access(&mut self, one_sided: &str) -> Result<String> {
        match self.is_careless && self.bytes.ratio(1, 3)? {
            true => Ok("weak".to_owned()),
            false => self.scoped(&["relaxed", one_sided]),
        }
    }

    fn scoped(&mut self, orders: &[&str]) -> Result<String> {
        let scopes = if self.is_careless { &["cta", "gpu", "gpu", "sys"][..] } else { &["sys"] };
        Ok(format!("{}.{}", self.bytes.choose(orders)?, self.bytes.choose(scopes)?))
    }

    fn register(&mut self) -> String {
        self.registers += 1;
        format!("r{}", self.registers - 1)
    }

    fn value(&mut self) -> Result<String> {
        if self.registers > 0 && self.bytes.ratio(1, 8)? {
            return Ok(format!("r{}", self.registers - 1));
        }
        self.stores += 1;
        Ok(self.stores.to_string())
    }
}

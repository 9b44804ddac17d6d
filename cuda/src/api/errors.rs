//! The last error, and the names and texts of errors.

use warpsift_device::{Answer, Code};

use super::{Api, Call, Runtime, blas, hip};

/// A line for each number: its names in the runtime and the driver, and then its texts in both.
const TABLE: &str = include_str!("errors.tsv");

/// Of an error's number, in the runtime or the driver.
fn described(api: Api, number: u32, wants_text: bool) -> Option<&'static str> {
    let row = TABLE.lines().find(|row| row.split('\t').next() == Some(&number.to_string()))?;
    let column = 1 + usize::from(api == Api::Driver) + 2 * usize::from(wants_text);
    row.split('\t').nth(column).filter(|cell| !cell.is_empty())
}

/// What a function of this interface returns for a failure.
pub(super) fn number(api: Api, code: Code) -> u32 {
    match (api, code) {
        (Api::Blas, _) => blas::status(code),
        (
            Api::Driver,
            Code::InvalidConfiguration | Code::InvalidPitchValue | Code::InvalidMemcpyDirection,
        ) => Code::InvalidValue as u32,
        (Api::Driver, Code::InvalidDeviceFunction) => Code::InvalidResourceHandle as u32,
        (Api::Driver, Code::InvalidSymbol) => Code::NotFound as u32,
        _ => code as u32,
    }
}

/// As the function that was called would name it.
pub(super) fn name(call: &Call, code: Code) -> String {
    let (api, number) = (call.api, number(call.api, code));
    match api {
        Api::Blas => blas::status_name(number).to_owned(),
        _ if call.is_hip => hip::error_name(described(api, number, false).unwrap_or_default()),
        _ => described(api, number, false).unwrap_or_default().to_owned(),
    }
}

impl Runtime<'_> {
    /// These return something other than their own failure.
    pub(super) fn error_call(&mut self, call: &Call) -> Answer<Option<u64>> {
        let [asked, out, ..] = call.words;
        Ok(Some(match call.stem {
            "GetLastError" | "PeekAtLastError" => {
                let last = &mut self.thread(call).last_error;
                let last = if call.stem == "GetLastError" { last.take() } else { *last };
                last.map_or(0, |code| code as u64)
            }
            "GetErrorName" | "GetErrorString" => {
                let text = described(call.api, asked as u32, call.stem == "GetErrorString");
                if !call.is_driver() {
                    let text = text.unwrap_or("unrecognized error code");
                    let text = if call.is_hip { &hip::error_name(text) } else { text };
                    return self.constant(text.as_bytes()).map(Some);
                }
                let address = text.map(|text| self.constant(text.as_bytes())).transpose()?;
                self.host().write_word(out, address.unwrap_or(0))?;
                address.map_or(Code::InvalidValue as u64, |_| 0)
            }
            "GetStatusName" | "GetStatusString" | "LtGetStatusName" | "LtGetStatusString" => {
                self.constant(blas::status_name(asked as u32).as_bytes())?
            }
            "LtGetVersion" => blas::VERSION.into(),
            "GetCudartVersion" | "LtGetCudartVersion" => super::contexts::VERSION.into(),
            _ => return Ok(None),
        }))
    }
}

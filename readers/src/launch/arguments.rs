//! A call of a kernel, laid out as the kernel's parameters ask.

use std::sync::Arc;

use warpsift_ir::{FunctionId, InputError, Job, Launch, Module, Parameter, Type};

use super::{Number, counted, type_name};

/// What a cooperative launch's grid barrier keeps its count in.
const WORKSPACE_BYTES: usize = 8;
/// The name of that buffer, which no launch file gave.
pub const WORKSPACE: &str = "grid workspace";

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Address(u64),
    /// Takes the parameter's type.
    Number(Number),
    /// Exactly the parameter's bytes.
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// `None` takes what the kernel was compiled for.
    pub cluster: Option<[u32; 3]>,
    pub shared_bytes: u32,
    pub cooperative: bool,
    pub arguments: Vec<Argument>,
}

impl Call {
    /// On stream 0, with no workspace yet.
    pub fn launch(&self, module: &Arc<Module>, kernel: FunctionId) -> Result<Launch, InputError> {
        check_count(module, kernel, self.arguments.len())?;
        let parameters = parameters_of(module, kernel);
        let mut launch = Launch::new(module.clone(), kernel, self.grid, self.block);
        launch.arguments = vec![0; parameters.iter().map(|p| p.bytes.end).max().unwrap_or(0)];
        for (argument, parameter) in self.arguments.iter().zip(parameters) {
            let bytes = argument.encode(parameter)?;
            launch.arguments[parameter.bytes.clone()].copy_from_slice(&bytes);
        }
        launch.cluster = self.cluster.unwrap_or(launch.cluster);
        launch.dynamic_shared_bytes = self.shared_bytes;
        launch.cooperative = self.cooperative;
        Ok(launch)
    }
}

impl Argument {
    pub(super) fn encode(&self, parameter: &Parameter) -> Result<Vec<u8>, InputError> {
        let (name, size) = (&parameter.name, parameter.bytes.len());
        let takes = match parameter.ty {
            _ if parameter.is_pointer => "a pointer".to_owned(),
            Some(ty) => format!("a number ({})", type_name(ty)),
            None => format!("a struct of {}", counted(size as u64, "byte")),
        };
        let mismatch = |given: &str| InputError::new(format!("`{name}` is {takes}, not {given}"));
        let mut bytes = match (self, parameter.ty) {
            (Argument::Bytes(bytes), _) if bytes.len() == size => bytes.clone(),
            (Argument::Bytes(bytes), _) => Err(mismatch(&counted(bytes.len() as u64, "byte")))?,
            (Argument::Address(address), ty) if size == 8 && !ty.is_some_and(Type::is_float) => {
                address.to_le_bytes().to_vec()
            }
            (Argument::Address(_), _) => Err(mismatch("a buffer"))?,
            (Argument::Number(number), Some(ty)) => number.encode_parameter(ty)?,
            (Argument::Number(_), None) => Err(mismatch("a number").with_help(
                "a launch file gives a struct as `{ fields = [{ at = 0, dtype = \"i32\", value = 1 }] }`",
            ))?,
        };
        bytes.resize(size, 0);
        Ok(bytes)
    }
}

pub(super) fn parameters_of(module: &Module, kernel: FunctionId) -> &[Parameter] {
    module.program.function(kernel).kernel.as_ref().map_or(&[], |kernel| &kernel.parameters)
}

pub(super) fn check_count(
    module: &Module,
    kernel: FunctionId,
    given: usize,
) -> Result<(), InputError> {
    let parameters = parameters_of(module, kernel);
    if given == parameters.len() {
        return Ok(());
    }
    let name = &module.program.function(kernel).name;
    let takes = counted(parameters.len() as u64, "argument");
    let kind = |parameter: &Parameter| match parameter.ty {
        _ if parameter.is_pointer => "pointer",
        Some(ty) => type_name(ty),
        None => "struct",
    };
    let kinds: Vec<_> = parameters.iter().map(kind).collect();
    Err(InputError::new(format!("`{name}` takes {takes}, not {given}"))
        .with_help(format!("its parameters are ({})", kinds.join(", "))))
}

/// Appends a launch on stream 0, and a cooperative one's workspace.
pub fn add_launch<'j>(
    job: &'j mut Job,
    module: &Arc<Module>,
    kernel: FunctionId,
    call: &Call,
) -> Result<&'j mut Launch, InputError> {
    let mut launch = call.launch(module, kernel)?;
    if call.cooperative {
        launch.workspace = job.add_buffer(WORKSPACE, Type::U32, vec![0; WORKSPACE_BYTES]).address;
    }
    Ok(job.launches.push_mut(launch))
}

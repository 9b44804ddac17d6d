//! What a compiler drops and the source still has: the names and types of a kernel's parameters,
//! and the types and shapes of its shared arrays.
//!
//! It is only for reports. Whatever does not agree with the compiled code is left out.

use warpsift_ir::*;

use crate::names;

/// The one shared variable of a Triton kernel, in which the compiler places everything.
const TRITON_SCRATCH: &str = "global_smem";
const SHARED: &str = "__shared__";

pub fn add_to(program: &mut Program) {
    let Program { functions, variables, restrict_scopes, sources, is_tiled, .. } = program;
    let is_tritons = |file: &SourceFile| {
        file.path.ends_with(".py") && file.text.as_ref().is_some_and(|text| text.contains("triton"))
    };
    let is_c = |file: &SourceFile| [".cu", ".cuh", ".hip"].iter().any(|it| file.path.ends_with(it));
    let scratch = variables.iter_mut().find(|it| it.symbol == TRITON_SCRATCH && it.bytes.is_none());
    let scratch = scratch.filter(|_| !sources.files.iter().any(is_c));
    *is_tiled = scratch.is_some() || sources.files.iter().any(is_tritons);
    if let Some(scratch) = scratch {
        scratch.declared.scratch = Some("Triton's shared scratch");
    }
    for (id, restrict_scope) in (0..).map(RestrictScopeId).zip(restrict_scopes.iter_mut()) {
        let begins = |it: &Instruction| matches!(it.op, Op::BeginRestrict { restrict_scope, .. } if restrict_scope == id);
        let holder = || {
            functions
                .iter()
                .find(|it| it.blocks.iter().any(|it| it.instructions.iter().any(begins)))
        };
        if let Some(name) = name_of_argument(&restrict_scope.name, holder, sources) {
            restrict_scope.name = name;
        }
    }
    let mut texts: Vec<&str> = Vec::new();
    for function in functions.iter_mut().filter(|it| it.kernel.is_some() && !*is_tiled) {
        let heading = heading_of(function, sources);
        describe_parameters(function, heading);
        texts.extend(
            heading.map(|it| it.0).filter(|text| !texts.iter().any(|it| std::ptr::eq(*it, *text))),
        );
    }
    for variable in variables.iter_mut().filter(|it| it.space == Space::Shared) {
        let found = texts.iter().flat_map(|text| shared_arrays(text, &variable.name));
        let fitting =
            found.filter_map(|(element, extents)| fitted(element, extents, variable.bytes));
        if let Some((first, others)) = Vec::from_iter(fitting).split_first()
            && others.iter().all(|other| other == first)
        {
            variable.declared = first.clone();
        }
    }
}

/// The text of a kernel's file, and the end of the first line that has any of its code.
fn heading_of<'a>(function: &Function, sources: &'a Sources) -> Option<(&'a str, usize)> {
    let origins = function.blocks.iter().flat_map(|it| &it.instructions).map(|it| it.origin);
    let mut frames = origins.filter_map(|origin| sources.frames_of(origin).last());
    let first = frames.find(|frame| frame.line > 0)?;
    let file = sources.file(first.file);
    let (start, line) = file.line(first.line)?;
    Some((file.text.as_deref()?, start + line.len()))
}

/// Without namespaces and template arguments.
fn stem(name: &str) -> &str {
    let local = name.rsplit("(anonymous namespace)::").next().unwrap_or_default();
    local.split('<').next().and_then(|it| it.rsplit(':').next()).unwrap_or_default()
}

/// The lists in brackets that follow a name before some offset, the last first.
fn lists_after<'a>(text: &'a str, name: &'a str, end: usize) -> impl Iterator<Item = Vec<String>> {
    let uses =
        text[..end].rmatch_indices(name).filter(|&(at, _)| !text[..at].ends_with(is_name_part));
    uses.filter_map(|(at, _)| text[at + name.len()..].trim_start().strip_prefix('(')).map(items)
}

fn declared_name(parameter: &str) -> Option<String> {
    let words = Vec::from_iter(words(parameter.split(['=', '[']).next()?));
    let [_, .., name] = words[..] else { return None };
    (type_of(name).is_none() && !name.starts_with("__restrict")).then(|| name.to_owned())
}

/// The source's name for a `restrict` pointer that is called "argument 2", or "argument 2 of f".
fn name_of_argument<'a>(
    name: &str,
    holder: impl Fn() -> Option<&'a Function>,
    sources: &Sources,
) -> Option<String> {
    let rest = name.strip_prefix("argument ")?;
    let (index, function) = rest.split_once(" of ").or_else(|| Some((rest, &holder()?.name)))?;
    let index: usize = index.parse().ok()?;
    let texts = sources.files.iter().skip(1).filter_map(|file| file.text.as_deref());
    let mut lists = texts.flat_map(|text| lists_after(text, stem(function), text.len()));
    // A method has one argument more than it is written with.
    lists.find_map(|list| {
        let is_only = list.iter().filter(|it| it.contains("__restrict")).count() == 1;
        let own = list
            .iter()
            .enumerate()
            .find(|(at, it)| it.contains("__restrict") && (is_only || *at == index));
        declared_name(own?.1)
    })
}

fn describe_parameters(function: &mut Function, heading: Option<(&str, usize)>) {
    let Some(kernel) = &mut function.kernel else { return };
    let count = kernel.parameters.len();
    let written =
        heading.and_then(|(text, end)| lists_after(text, stem(&function.name), end).next());
    let written = written.filter(|items| items.len() == count);
    let signature = names::signature(&function.symbol);
    let mangled =
        signature.as_deref().and_then(last_list).map(items).filter(|it| it.len() == count);
    for (index, Parameter { source_name, pointee, .. }) in kernel.parameters.iter_mut().enumerate()
    {
        let [written, mangled] =
            [&written, &mangled].map(|list| list.as_ref().map(|it| &it[index]));
        *source_name = written.and_then(|it| declared_name(it));
        let ty = mangled.or(written).and_then(|it| it.split_once('*'));
        *pointee = ty.filter(|(_, rest)| !rest.contains('*')).and_then(|(ty, _)| type_of(ty));
    }
}

fn is_name_part(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_name_part(character)).filter(|word| !word.is_empty())
}

/// What follows the bracket that the text's last one closes.
fn last_list(text: &str) -> Option<&str> {
    let mut depth = 0;
    let opening = text.rfind(|character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        character == '(' && depth == 0
    })?;
    Some(&text[opening + 1..])
}

/// The items of a list, without comments, up to the bracket or the semicolon that ends it.
fn items(mut text: &str) -> Vec<String> {
    let (mut items, mut item, mut depth) = (Vec::new(), String::new(), 0);
    while let Some(character) = text.chars().next() {
        if let Some((_, end)) =
            [("//", "\n"), ("/*", "*/")].iter().find(|it| text.starts_with(it.0))
        {
            text = text.split_once(end).map_or("", |(_, rest)| rest);
            continue;
        }
        text = &text[character.len_utf8()..];
        match (character, depth) {
            (';', _) | (')', 0) => break,
            (',', 0) => items.push(std::mem::take(&mut item)),
            _ => item.push(character),
        }
        depth += i32::from("(<[{".contains(character)) - i32::from(")>]}".contains(character));
    }
    items.push(item);
    items
}

/// The number that some words of C++ name, if they name one.
fn type_of(text: &str) -> Option<Type> {
    use Type::*;
    let has = |wanted: &str| words(text).any(|word| word == wanted);
    let named = |word: &str| {
        Some(match word.trim_start_matches('_').trim_end_matches("_t") {
            "float" => F32,
            "double" => F64,
            "half" | "Half" | "Float16" => F16,
            "nv_bfloat16" | "hip_bfloat16" | "bfloat16" | "BFloat16" | "bf16" => Bf16,
            "nv_fp8_e4m3" | "float_e4m3" => E4m3,
            "nv_fp8_e5m2" | "float_e5m2" => E5m2,
            "bool" | "uint8" => U8,
            "int8" => I8,
            "uint16" => U16,
            "int16" => I16,
            "uint32" => U32,
            "int32" => I32,
            "uint64" => U64,
            "int64" => I64,
            _ => return None,
        })
    };
    let integers = [("char", I8, U8), ("short", I16, U16), ("long", I64, U64), ("int", I32, U32)];
    let integer = integers.into_iter().find(|row| has(row.0));
    let integer =
        integer.map(|(_, signed, unsigned)| if has("unsigned") { unsigned } else { signed });
    let ty = words(text).find_map(named).or(integer).or(has("unsigned").then_some(U32));
    ty.filter(|_| !text.contains(['<', '*']))
}

/// The element and the extents in each declaration of a shared variable with this name.
fn shared_arrays<'a>(
    text: &'a str,
    name: &'a str,
) -> impl Iterator<Item = (Type, Vec<Option<u64>>)> {
    text.match_indices(SHARED).filter_map(move |(at, _)| {
        let declarators = items(&text[at + SHARED.len()..]);
        let head =
            |declarator: &'_ String| declarator.split('[').next().unwrap_or_default().to_owned();
        let own = declarators.iter().find(|it| words(&head(it)).last() == Some(name))?;
        let first = head(&declarators[0]);
        let element = type_of(first.trim_end().trim_end_matches(is_name_part))?;
        let extents = own.split('[').skip(1).map(|extent| sum_in(text, extent.split(']').next()?));
        Some((element, extents.collect()))
    })
}

/// The value of sums and products of numbers, and of names that the text defines as numbers.
fn sum_in(text: &str, sum: &str) -> Option<u64> {
    let defined = |name: &str| {
        let definition = |line: &str| {
            let (before, after) = line.split_once(name)?;
            let is_whole = !before.ends_with(is_name_part) && !after.starts_with(is_name_part);
            let value = match before.trim() {
                "#define" => after,
                _ => after.trim_start().strip_prefix('=').filter(|_| before.contains("const"))?,
            };
            value.split([';', ',', '/']).next().filter(|_| is_whole)?.trim().parse::<u64>().ok()
        };
        text.lines().find_map(definition)
    };
    let factor = |factor: &str| factor.trim().parse().ok().or_else(|| defined(factor.trim()));
    let product =
        |term: &str| term.split('*').try_fold(1, |all: u64, it| all.checked_mul(factor(it)?));
    sum.split('+').try_fold(0, |all: u64, term| all.checked_add(product(term)?))
}

/// The outermost extent follows from the size, and the others must divide it.
fn fitted(element: Type, extents: Vec<Option<u64>>, bytes: Option<usize>) -> Option<Declared> {
    let count = bytes.map(|bytes| (bytes / element.bytes()) as u64);
    if !bytes.unwrap_or(0).is_multiple_of(element.bytes()) {
        return None;
    }
    let inner: Option<Vec<u64>> = extents.iter().skip(1).copied().collect();
    let shape = inner.zip(count).and_then(|(inner, count)| {
        let row = inner.iter().try_fold(1, |all: u64, &extent| all.checked_mul(extent))?;
        let rows = count.checked_div(row).filter(|rows| rows * row == count)?;
        let stated = (*extents.first()?).unwrap_or(rows);
        (stated == rows).then(|| [vec![rows], inner].concat())
    });
    Some(Declared { element: Some(element), extents: shape.unwrap_or_default(), scratch: None })
}

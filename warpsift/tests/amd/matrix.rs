//! MFMA and WMMA. Each test places matrices by the formulas of AMD's manuals, which go from an
//! element to its lane, the opposite way to the reader's tables.

use crate::{BUFFER_WORDS, Kernel, kernel};

fn a(block: usize, row: usize, k: usize) -> i32 {
    ((7 * block + 3 * row + 5 * k) % 11) as i32 - 4
}

fn b(block: usize, column: usize, k: usize) -> i32 {
    ((block + 2 * column + k * k) % 7) as i32 - 2
}

/// An element's lanes, and its place among each one's elements.
type Holders = (Vec<usize>, usize);

struct Product<'a> {
    /// With `%a`, `%b` and `%c` for the operands.
    call: &'a str,
    chip: &'static str,
    lanes: usize,
    /// Blocks, side, and `k`.
    shape: [usize; 3],
    /// Elements in a lane, their type, and the type that the call takes.
    factor: (usize, &'a str, &'a str),
    result: (usize, &'a str),
    factor_holders: &'a dyn Fn(usize, usize, usize) -> Holders,
    result_holders: &'a dyn Fn(usize, usize, usize) -> Holders,
}

fn conversion(from: &str, to: &str) -> &'static str {
    match (from.starts_with('i'), to.starts_with('i')) {
        _ if from == to => "bitcast",
        (true, true) => "trunc",
        (true, false) => "sitofp",
        _ => "fptosi",
    }
}

impl Product<'_> {
    fn kernel(&self, input: Vec<u32>) -> Kernel {
        let ((count, element, passed), (items, sum)) = (self.factor, self.result);
        let load = |name: &str, first: usize| {
            format!(
                "%{name}.at = getelementptr [64 x [{count} x i32]], ptr addrspace(1) %in, i32 {first}, i32 %t
                %{name}.int = load <{count} x i32>, ptr addrspace(1) %{name}.at, align 4
                %{name}.own = {} <{count} x i32> %{name}.int to <{count} x {element}>
                %{name} = bitcast <{count} x {element}> %{name}.own to {passed}\n",
                conversion("i32", element)
            )
        };
        let body = format!(
            "{}{}%c = {} <{items} x i32> splat (i32 1) to <{items} x {sum}>
            %d = call <{items} x {sum}> @llvm.amdgcn.{}
            %r = {} <{items} x {sum}> %d to <{items} x i32>
            %at = getelementptr [{items} x i32], ptr addrspace(1) %out, i32 %t
            store <{items} x i32> %r, ptr addrspace(1) %at, align 4",
            load("a", 0),
            load("b", 1),
            conversion("i32", sum),
            self.call
                .replace("%a", &format!("{passed} %a"))
                .replace("%b", &format!("{passed} %b"))
                .replace("%c", &format!("<{items} x {sum}> %c")),
            conversion(sum, "i32"),
        );
        let lanes = self.lanes as u32;
        Kernel { input, wave: Some(lanes), ..kernel(&body).on(self.chip).threads(lanes) }
    }

    /// `blocks_of` gives the blocks of A and B that a block of the result is made from.
    fn assert_multiplies(&self, blocks_of: impl Fn(usize) -> (usize, usize)) {
        let ([blocks, side, depth], count, items) = (self.shape, self.factor.0, self.result.0);
        let (mut input, mut wanted) = (vec![0; BUFFER_WORDS], vec![1; self.lanes * items]);
        for (block, row) in (0..blocks * side).map(|at| (at / side, at % side)) {
            for k in 0..depth {
                let (lanes, item) = (self.factor_holders)(block, row, k);
                for lane in lanes {
                    input[lane * count + item] = a(block, row, k) as u32;
                    input[(64 + lane) * count + item] = b(block, row, k) as u32;
                }
            }
            for column in 0..side {
                let ((lanes, item), (left, right)) =
                    ((self.result_holders)(block, row, column), blocks_of(block));
                let sum: i32 = (0..depth).map(|k| a(left, row, k) * b(right, column, k)).sum();
                wanted[lanes[0] * items + item] = (1 + sum) as u32;
            }
        }
        assert_eq!(self.kernel(input).output(wanted.len()), wanted, "{}", self.call);
    }
}

fn assert_mfma(
    call: &str,
    shape: [usize; 3],
    factor: (&str, &str),
    sum: &str,
    blocks_of: fn(usize) -> (usize, usize),
) {
    let [blocks, side, depth] = shape;
    let count = blocks * side * depth / 64;
    let height = if sum == "double" { 1 } else { 4 };
    let blocks_across = 64usize.div_ceil(side * side / height);
    let runs = 64 / blocks_across / side;
    Product {
        call,
        chip: "gfx950",
        lanes: 64,
        shape,
        factor: (count, factor.0, factor.1),
        result: (blocks * side * side / 64, sum),
        factor_holders: &|block, row, k| {
            (vec![row + side * (block + blocks * (k / count))], k % count)
        },
        result_holders: &|block, row, column| {
            let group = row / (height * runs) + side / (height * runs) * (block / blocks_across);
            let run = row / height % runs + runs * (block % blocks_across);
            (vec![column + side * run], row % height + height * group)
        },
    }
    .assert_multiplies(blocks_of);
}

#[test]
fn every_kind_of_mfma_multiplies_its_blocks() {
    let forms = [
        ("f32.32x32x1f32", [2, 32, 1], ("float", "float"), "float"),
        ("f32.16x16x4f32", [1, 16, 4], ("float", "float"), "float"),
        ("f32.16x16x8.xf32", [1, 16, 8], ("float", "<2 x float>"), "float"),
        ("f32.4x4x4f16", [16, 4, 4], ("half", "<4 x half>"), "float"),
        ("f32.16x16x4f16", [4, 16, 4], ("half", "<4 x half>"), "float"),
        ("f32.32x32x16.f16", [1, 32, 16], ("half", "<8 x half>"), "float"),
        ("f32.32x32x8bf16.1k", [1, 32, 8], ("bfloat", "<4 x i16>"), "float"),
        ("i32.16x16x32.i8", [1, 16, 32], ("i8", "i64"), "i32"),
        ("f64.16x16x4f64", [1, 16, 4], ("double", "double"), "double"),
    ];
    for (name, shape, factor, sum) in forms {
        assert_mfma(
            &format!("mfma.{name}(%a, %b, %c, i32 0, i32 0, i32 0)"),
            shape,
            factor,
            sum,
            |block| (block, block),
        );
    }
}

#[test]
fn the_modifiers_of_an_mfma_share_blocks() {
    let call = "mfma.f32.16x16x1f32(%a, %b, %c, i32 1, i32 1, i32 3)";
    assert_mfma(call, [4, 16, 1], ("float", "float"), "float", |block| {
        (block | 1, (block + 1) % 4)
    });
}

#[test]
fn wmma_on_gfx11_repeats_its_factors_and_interleaves_its_rows() {
    for lanes in [32, 64] {
        let product = |call, factor, result, spread: usize| {
            Product {
                call,
                chip: "gfx1100",
                lanes,
                shape: [1, 16, 16],
                factor,
                result: (spread * 256 / lanes, result),
                factor_holders: &|_, row, k| ((row..lanes).step_by(16).collect(), k),
                result_holders: &|_, row, column| {
                    (vec![16 * row % lanes + column], spread * (16 * row / lanes + 1) - 1)
                },
            }
            .assert_multiplies(|_| (0, 0));
        };
        product("wmma.f32.16x16x16.f16(%a, %b, %c)", (16, "half", "<16 x half>"), "float", 1);
        product(
            "wmma.f16.16x16x16.f16(%a, %b, %c, i1 true)",
            (16, "half", "<16 x half>"),
            "half",
            2,
        );
        product(
            "wmma.i32.16x16x16.iu4(i1 1, %a, i1 1, %b, %c, i1 0)",
            (16, "i4", "<2 x i32>"),
            "i32",
            1,
        );
    }
}

#[test]
fn wmma_on_gfx12_gives_each_lane_adjacent_rows() {
    let forms = [
        ("wmma.f16.16x16x16.f16(%a, %b, %c, i1 false)", (8, "half", "<8 x half>"), "half"),
        ("wmma.i32.16x16x16.iu8(i1 1, %a, i1 1, %b, %c, i1 0)", (8, "i8", "<2 x i32>"), "i32"),
        ("wmma.f32.16x16x16.bf16(%a, %b, %c)", (4, "bfloat", "<4 x i16>"), "float"),
    ];
    for ((call, factor, sum), lanes) in forms.into_iter().zip([32, 32, 64]) {
        // With 64 lanes, the upper half of each lane's elements moves 32 lanes up.
        let holders = |across: usize, along: usize| {
            let items = 256 / lanes;
            (vec![across + 16 * (along / 8) + 32 * (along % 8 / items)], along % items)
        };
        Product {
            call,
            chip: "gfx1200",
            lanes,
            shape: [1, 16, 16],
            factor,
            result: (256 / lanes, sum),
            factor_holders: &|_, row, k| holders(row, k),
            result_holders: &|_, row, column| holders(column, row),
        }
        .assert_multiplies(|_| (0, 0));
    }
}

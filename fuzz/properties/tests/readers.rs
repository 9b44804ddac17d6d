use warpsift_properties::{reader_survives, seeded_bytes};

#[test]
fn every_reader_accepts_a_sample_and_survives_damage_to_it() {
    let samples = [
        ("ptx", include_str!("../../../examples/reverse/kernel.ptx")),
        ("ll", include_str!("../../../warpsift/tests/barriers/swap.ll")),
        ("sift", include_str!("../../../scenarios/reports/tvm-2937.sift")),
        ("litmus", include_str!("../../../examples/litmus/message.litmus")),
        ("cat", include_str!("../../../examples/litmus/tso.cat")),
        ("toml", include_str!("../../../examples/reverse/launch.toml")),
    ];
    for (extension, sample) in samples {
        assert!(reader_survives(extension, sample.as_bytes()), "{extension}");
        let is_refused = |&seed: &u64| {
            let [a, b, c, d, length, ..] = seeded_bytes(seed);
            let [from, to] =
                [[a, b], [c, d]].map(|it| usize::from(u16::from_le_bytes(it)) % sample.len());
            let mut damaged = sample.as_bytes().to_vec();
            damaged.splice(to..=to, sample.bytes().skip(from).take(usize::from(length % 8)));
            !reader_survives(extension, &damaged)
        };
        assert!((0..100).filter(is_refused).count() > 5, "{extension}");
    }
}

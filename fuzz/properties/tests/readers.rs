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

#[cfg(target_os = "linux")]
#[test]
fn a_container_is_accepted_and_survives_damage_to_it() {
    use warpsift_properties::containers::reader_survives;

    let text = include_bytes!("../../../examples/reverse/kernel.ptx");
    let length = text.len() as u64;
    let headers = [0xba55_ed50, 64 + length, 64 << 32 | 1, length, 0, 90 << 32, 0, 0, 0, 0];
    let fatbin = [headers.map(u64::to_le_bytes).as_flattened(), text].concat();
    let array = warpsift::launch::npy::encode(warpsift::ir::Type::U32, &[0; 64]);
    for sample in [fatbin, array] {
        assert!(reader_survives(&sample));
        let is_refused = |&seed: &u64| {
            let ([place, byte, ..], mut damaged) = (seeded_bytes(seed), sample.clone());
            damaged[usize::from(place % 80)] = byte;
            !reader_survives(&damaged)
        };
        assert!((0..200).filter(is_refused).count() > 20);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_server_answers_or_refuses_any_calls() {
    use warpsift_properties::messages::server_survives;

    assert!((0..300).map(|seed| server_survives(&seeded_bytes(seed))).sum::<usize>() > 100);
}

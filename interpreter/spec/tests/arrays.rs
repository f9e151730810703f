use gpuspec_backends::Elem;

use crate::spec::Array;

fn decode(bytes: &[u8]) -> Result<Array, String> {
    crate::spec::array::decode(bytes, "a.npy", None)
}

fn file(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[test]
fn arrays_keep_their_bytes() {
    let long: Vec<u8> = (0..=255).cycle().take(40_000).collect();
    for (descr, fortran, written, elem, shape, bytes) in [
        ("'<f2'", "False", "(2, 1)", Elem::F16, vec![2, 1], vec![1, 2, 3, 4]),
        ("'|b1'", "True", "(2,)", Elem::Bool, vec![2], vec![1, 0]),
        ("'<i4'", "False", "()", Elem::I32, vec![], vec![1, 2, 3, 4]),
        ("'<u8'", "False", "(50, 100)", Elem::U64, vec![50, 100], long),
    ] {
        assert_eq!(decode(&file(descr, fortran, written, &bytes)[..]), Ok(Array { elem, shape, bytes: bytes.into() }));
    }
}

#[test]
fn what_cannot_be_read_names_its_cause() {
    let deep = format!("{}{}", "(".repeat(4000), ")".repeat(4000));
    for (bytes, cause) in [
        (file("'<c8'", "False", "(1,)", &[0; 8]), "`<c8`"),
        (file("'|O'", "False", "(1,)", &[0; 8]), "save"),
        (file("[('a', '<f4')]", "False", "(1,)", &[0; 4]), "records"),
        (file("'|b1'", "False", "(1,)", &[2]), "neither 0 nor 1"),
        (file("'<f4'", "False", "(2,)", &[0; 7]), "takes 8 bytes, and it has 7"),
        (file("'<f4'", "False", "(2,)", &[0; 9]), "holds more"),
        (file("'<f4'", "False", "(1000000000000000,)", &[]), "cut short"),
        (file("'<f4'", "False", "(4294967296, 4294967296)", &[]), "no array can have"),
        (file("'<f4'", "False", "(-1,)", &[]), "no array can have"),
        (file("'<f4'", "False", "[4294967296, 4294967296]", &[]), "save"),
        (file("'<f4'", "False", &deep, &[]), "save"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "damaged header"),
        (b"PK\x03\x04".to_vec(), ".npz"),
        (b"1,2,3\n".to_vec(), "not a .npy file"),
        (Vec::new(), "not a .npy file"),
    ] {
        let error = decode(&bytes[..]).expect_err(cause);
        assert!(error.contains(cause), "{error}");
    }
}

//! Arithmetic. Integers wrap, `/` gives a fraction, and a division by zero or a decimal that does
//! not fit is NULL.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray},
        datatypes::{
            DataType, Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int64Type, i256,
        },
    },
    common::ScalarValue,
    logical_expr::cast,
};
use howdah_core::{Error, Result};
use howdah_formats::hive_text::{parse_f64, write_f64};
use howdah_hive::{
    HiveType,
    cast::{divide_rounding, fit_decimal, is_integer, is_number, is_text, power_of_ten},
};

use super::{Function, coerce, function, rows, wrong_type};
use crate::{
    bind::{Typed, types},
    syntax::unsupported,
};

pub const FUNCTIONS: &[Function] = &[
    function("+,-,*,/,%,pmod,div,&,|,^", 2, 2, binary),
    function("positive", 1, 1, |_, mut arguments| {
        numeric(arguments.remove(0))
    }),
    function("negative,abs,~", 1, 1, unary),
    function("round", 1, 2, round),
    function("floor,ceil,ceiling", 1, 1, floor_or_ceiling),
];

/// Text and NULL count as doubles.
fn numeric(value: Typed) -> Result<Typed> {
    match &value.hive_type {
        hive_type if is_number(hive_type) => Ok(value),
        hive_type if is_text(hive_type) || *hive_type == HiveType::Void => {
            value.cast(&HiveType::Double)
        }
        _ => Err(wrong_type(&value)),
    }
}

/// Works in 64 bits; the cast back wraps as the narrower arithmetic would have.
fn on_integers(
    name: &str,
    values: Vec<Typed>,
    returns: &HiveType,
    apply: impl Fn(i64, i64) -> Option<i64> + Send + Sync + 'static,
) -> Result<Typed> {
    let values = values
        .into_iter()
        .map(|value| value.cast(&HiveType::BigInt))
        .collect::<Result<_>>()?;
    let kernel = move |arrays: &[ArrayRef]| {
        let [a, b] =
            [0, arrays.len() - 1].map(|index| arrays[index].as_primitive::<Int64Type>().values());
        rows::of::<Int64Type>(arrays, |row| apply(a[row], b[row]))
    };
    Typed::call(name, values, HiveType::BigInt, kernel)?.cast(returns)
}

/// Works in doubles; one operation on floats, rounded back, gives the float result exactly.
fn on_doubles(
    name: &str,
    values: Vec<Typed>,
    returns: &HiveType,
    apply: impl Fn(f64, f64) -> Option<f64> + Send + Sync + 'static,
) -> Result<Typed> {
    let values = values
        .into_iter()
        .map(|value| value.cast(returns)?.cast(&HiveType::Double))
        .collect::<Result<_>>()?;
    let kernel = move |arrays: &[ArrayRef]| {
        let [a, b] =
            [0, arrays.len() - 1].map(|index| arrays[index].as_primitive::<Float64Type>().values());
        rows::of::<Float64Type>(arrays, |row| apply(a[row], b[row]))
    };
    Typed::call(name, values, HiveType::Double, kernel)?.cast(returns)
}

/// `apply` takes the unscaled values, and gives an unscaled result of `result_scale`.
fn on_decimals(
    name: &str,
    values: Vec<Typed>,
    result_scale: i32,
    returns: HiveType,
    apply: impl Fn(i256, i256) -> Option<i256> + Send + Sync + 'static,
) -> Result<Typed> {
    let as_decimal = |value: Typed| {
        let (precision, scale) = exact_digits(&value)?;
        value.cast(&HiveType::Decimal(precision, scale))
    };
    let values = values.into_iter().map(as_decimal).collect::<Result<_>>()?;
    let ((precision, scale), data_type) = (
        types::digits(&returns).unwrap_or_default(),
        returns.data_type(),
    );
    Typed::call(name, values, returns, move |arrays| {
        let [a, b] = [0, arrays.len() - 1]
            .map(|index| arrays[index].as_primitive::<Decimal128Type>().values());
        let results = rows::primitive::<Decimal128Type>(arrays, |row| {
            fit_decimal(
                apply(i256::from_i128(a[row]), i256::from_i128(b[row]))?,
                result_scale,
                precision,
                scale,
            )
        });
        Ok(Arc::new(results.with_data_type(data_type.clone())))
    })
}

/// An integer constant counts with the digits that it has, and a column with those of its type.
fn exact_digits(value: &Typed) -> Result<(u8, u8)> {
    let whole = value
        .value()
        .filter(|_| is_integer(&value.hive_type))
        .and_then(|value| value.cast_to(&DataType::Int64).ok());
    match whole {
        Some(ScalarValue::Int64(Some(whole))) => Ok((
            whole.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1,
            0,
        )),
        _ => types::digits(&value.hive_type).ok_or_else(|| wrong_type(value)),
    }
}

fn binary(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    let values = arguments
        .into_iter()
        .map(numeric)
        .collect::<Result<Vec<_>>>()?;
    let shared = types::wider_number(&values[0].hive_type, &values[1].hive_type);
    if is_integer(&shared) && name != "/" {
        let apply: fn(i64, i64) -> Option<i64> = match name {
            "+" => |a, b| Some(a.wrapping_add(b)),
            "-" => |a, b| Some(a.wrapping_sub(b)),
            "*" => |a, b| Some(a.wrapping_mul(b)),
            "&" => |a, b| Some(a & b),
            "|" => |a, b| Some(a | b),
            "^" => |a, b| Some(a ^ b),
            "div" => return whole_quotient(values),
            "%" => |a, b| (b != 0).then(|| a.wrapping_rem(b)),
            _ if shared == HiveType::BigInt => {
                |a, b| (b != 0).then(|| a.wrapping_rem(b).wrapping_add(b).wrapping_rem(b))
            }
            _ => |a, b| (b != 0).then(|| i64::from((a % b + b) as i32) % b),
        };
        return on_integers(&format!("{name} {shared}"), values, &shared, apply);
    }
    let apply: fn(f64, f64) -> Option<f64> = match (name, &shared) {
        ("+" | "-" | "*" | "/" | "%", HiveType::Decimal(..)) => {
            return decimal_arithmetic(name, values);
        }
        ("+", _) => |a, b| Some(a + b),
        ("-", _) => |a, b| Some(a - b),
        ("*", _) => |a, b| Some(a * b),
        ("%", _) => |a, b| (b != 0.0).then(|| a % b),
        ("/", _) => {
            return on_doubles(name, values, &HiveType::Double, |a, b| {
                (b != 0.0).then(|| a / b)
            });
        }
        _ => {
            return Err(unsupported(format_args!("an argument of type {shared}"))
                .remedy("Cast it to an integer"));
        }
    };
    on_doubles(name, values, &shared, apply)
}

/// Unlike `/` and `%`, DIV fails on zero.
fn whole_quotient(values: Vec<Typed>) -> Result<Typed> {
    let values = coerce(values, &[HiveType::BigInt])?;
    Typed::call("div", values, HiveType::BigInt, |arrays| {
        let [a, b] = [0, 1].map(|index| arrays[index].as_primitive::<Int64Type>().values());
        rows::try_of::<Int64Type>(arrays, |row| match b[row] {
            0 => Err(Error::bad_data("DIV by zero").remedy("Divide by nullif(x, 0)")),
            divisor => Ok(a[row].wrapping_div(divisor)),
        })
    })
}

fn decimal_arithmetic(name: &str, mut values: Vec<Typed>) -> Result<Typed> {
    let ((p1, s1), (p2, s2)) = (exact_digits(&values[0])?, exact_digits(&values[1])?);
    let scale = s1.max(s2);
    let [up1, up2] = [s1, s2].map(|own| power_of_ten(u32::from(scale - own)).unwrap_or(i256::ONE));
    let aligned = move |a: i256, b: i256| a.checked_mul(up1).zip(b.checked_mul(up2));
    let sum_type = types::bounded_decimal((p1 - s1).max(p2 - s2) + scale + 1, scale);
    match name {
        "+" => on_decimals(name, values, scale.into(), sum_type, move |a, b| {
            aligned(a, b).and_then(|(a, b)| a.checked_add(b))
        }),
        "-" => on_decimals(name, values, scale.into(), sum_type, move |a, b| {
            aligned(a, b).and_then(|(a, b)| a.checked_sub(b))
        }),
        "*" => on_decimals(
            name,
            values,
            (s1 + s2).into(),
            types::bounded_decimal(p1 + p2 + 1, s1 + s2),
            move |a, b| exact_product(a, b, s1 + s2),
        ),
        "%" => {
            let returns = types::bounded_decimal((p1 - s1).min(p2 - s2) + scale, scale);
            on_decimals(name, values, scale.into(), returns, move |a, b| {
                aligned(a, b).and_then(|(a, b)| a.checked_rem(b))
            })
        }
        _ => {
            let scale = (s1 + p2 + 1).max(6);
            divide_decimals(
                values.remove(0),
                values.remove(0),
                types::bounded_decimal(p1 - s1 + s2 + scale, scale),
            )
        }
    }
}

/// Hive gives NULL, rather than round, for a product of more than 38 significant digits.
fn exact_product(a: i256, b: i256, scale: u8) -> Option<i256> {
    let product = a.checked_mul(b)?;
    let (mut digits, limit, ten) = (product.wrapping_abs(), power_of_ten(38)?, i256::from(10));
    for _ in 0..scale {
        if digits < limit || digits % ten != i256::ZERO {
            break;
        }
        digits /= ten;
    }
    (digits < limit).then_some(product)
}

fn divide_decimals(dividend: Typed, divisor: Typed, returns: HiveType) -> Result<Typed> {
    let scale = i32::from(types::digits(&returns).unwrap_or_default().1);
    let shift =
        scale - i32::from(exact_digits(&dividend)?.1) + i32::from(exact_digits(&divisor)?.1);
    let [up, down] = [shift, -shift].map(|shift| power_of_ten(shift.max(0).unsigned_abs()));
    on_decimals("/", vec![dividend, divisor], scale, returns, move |a, b| {
        divide_rounding(a.checked_mul(up?)?, b.checked_mul(down?)?)
    })
}

/// For a sum that cannot overflow. The value keeps its Hive type until [`narrow_decimal`].
pub fn widen_decimal(value: Typed, scale: u8) -> Typed {
    Typed::new(
        cast(value.expr, DataType::Decimal256(60, scale as i8)),
        value.hive_type,
    )
}

pub fn narrow_decimal(wide: Typed, precision: u8, scale: u8) -> Result<Typed> {
    let returns = HiveType::Decimal(precision, scale);
    let data_type = returns.data_type();
    Typed::call("narrow", vec![wide], returns, move |arrays| {
        let fitted = arrays[0]
            .as_primitive::<Decimal256Type>()
            .unary_opt::<_, Decimal128Type>(|total| {
                fit_decimal(total, scale.into(), precision, scale)
            });
        Ok(Arc::new(fitted.with_data_type(data_type.clone())))
    })
}

fn unary(name: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
    let value = numeric(arguments.remove(0))?;
    let (own, is_abs) = (value.hive_type.clone(), name == "abs");
    match own {
        _ if is_integer(&own) && name == "~" => {
            on_integers(name, vec![value], &own, |a, _| Some(!a))
        }
        _ if name == "~" => Err(wrong_type(&value)),
        HiveType::TinyInt | HiveType::SmallInt if is_abs => {
            on_integers(name, vec![value], &HiveType::Int, |a, _| Some(a.abs()))
        }
        _ if is_integer(&own) => on_integers(name, vec![value], &own, move |a, _| {
            Some(if is_abs {
                a.wrapping_abs()
            } else {
                a.wrapping_neg()
            })
        }),
        HiveType::Decimal(_, scale) => {
            on_decimals(name, vec![value], scale.into(), own, move |a, _| {
                Some(if is_abs { a.wrapping_abs() } else { -a })
            })
        }
        _ if is_abs => on_doubles(name, vec![value], &HiveType::Double, |a, _| Some(a.abs())),
        _ => on_doubles(name, vec![value], &own, |a, _| Some(-a)),
    }
}

fn round(_: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
    let value = numeric(arguments.remove(0))?;
    let places = match arguments
        .pop()
        .map(|places| Ok::<_, Error>(coerce(vec![places], &[HiveType::Int])?.remove(0)))
        .transpose()?
        .as_ref()
        .map(Typed::value)
    {
        None => 0,
        Some(Some(ScalarValue::Int32(Some(places @ -37..=37)))) => *places,
        Some(_) => {
            return Err(unsupported(
                "a number of places that is not a constant from -37 to 37",
            ));
        }
    };
    let (name, own) = (format!("round {places}"), value.hive_type.clone());
    let to_unit = |dropped: i32| {
        let unit = power_of_ten(dropped.max(0).unsigned_abs());
        move |value: i256| divide_rounding(value, unit?)?.checked_mul(unit?)
    };
    match own {
        HiveType::Decimal(precision, scale) => {
            let dropped = i32::from(scale) - places;
            let whole = precision - scale + u8::from(dropped > 0);
            let new_scale = places.clamp(0, i32::from(38 - whole.min(38))) as u8;
            let rounded = to_unit(dropped);
            on_decimals(
                &name,
                vec![value],
                scale.into(),
                HiveType::Decimal((whole + new_scale).clamp(1, 38), new_scale),
                move |a, _| rounded(a),
            )
        }
        _ if is_integer(&own) => {
            let rounded = to_unit(-places);
            on_integers(&name, vec![value], &own, move |a, _| {
                Some(rounded(i256::from(a))?.as_i128() as i64)
            })
        }
        HiveType::Float => Typed::call(
            &name,
            vec![value.cast(&HiveType::Double)?],
            own,
            move |arrays| {
                let values = arrays[0].as_primitive::<Float64Type>().values();
                rows::of::<Float32Type>(arrays, |row| {
                    round_digits(values[row], places)?.parse().ok()
                })
            },
        ),
        _ => on_doubles(&name, vec![value], &own, move |a, _| {
            parse_f64(round_digits(a, places)?.as_bytes())
        }),
    }
}

/// Java rounds a double by its shortest digits, so 2.675 gives 2.68.
fn round_digits(value: f64, places: i32) -> Option<String> {
    let mut spelt = Vec::new();
    write_f64(&mut spelt, value);
    let spelt = String::from_utf8(spelt).ok()?;
    let (mantissa, exponent) = spelt.split_once('E').unwrap_or((&spelt, "0"));
    let Some((whole, fraction)) = mantissa.split_once('.') else {
        return Some(spelt);
    };
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let scale = fraction.len() as i32 - exponent.parse::<i32>().ok()?;
    if scale <= places {
        return Some(format!("{digits}e{}", -scale));
    }
    let rounded = power_of_ten((scale - places).unsigned_abs())
        .map_or(Some(i256::ZERO), |unit| {
            divide_rounding(i256::from_i128(digits), unit)
        })?;
    Some(format!("{rounded}e{}", -places))
}

fn floor_or_ceiling(name: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
    let (value, is_floor) = (numeric(arguments.remove(0))?, name == "floor");
    let HiveType::Decimal(precision, scale) = value.hive_type else {
        return on_doubles(name, vec![value], &HiveType::Double, move |a, _| {
            Some(if is_floor { a.floor() } else { a.ceil() })
        })?
        .cast(&HiveType::BigInt);
    };
    let unit = 10i128.pow(scale.into());
    on_decimals(
        name,
        vec![value],
        0,
        HiveType::Decimal((precision - scale + 1).min(38), 0),
        move |a, _| {
            Some(i256::from_i128(if is_floor {
                a.as_i128().div_euclid(unit)
            } else {
                -(-a.as_i128()).div_euclid(unit)
            }))
        },
    )
}

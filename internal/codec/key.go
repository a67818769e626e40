package codec

import (
	"encoding"
	"fmt"
	"hash/maphash"
	"reflect"
	"strconv"
	"unsafe"
)

// Keys names keys of type K, by text for the store and by hash for the node.
type Keys[K comparable] struct {
	// Text returns the key as the store knows it.
	Text func(K) (string, error)
	// Hash returns HashText of the key's text, without allocating unless the
	// text comes from the user's own function or MarshalText.
	Hash func(K) uint64

	seed     maphash.Seed
	borrowed []borrowedPart
}

// HashText returns the hash of the key with this text.
func (k Keys[K]) HashText(text string) uint64 { return maphash.String(k.seed, text) }

// maxKeyBytes bounds a key's text.
const maxKeyBytes = 64 << 10

// Name returns key's text and its Hash, or an error if the store could not take it.
func (k Keys[K]) Name(key K) (text string, hash uint64, err error) {
	switch text, err = k.Text(key); {
	case err != nil:
		return "", 0, fmt.Errorf("corral: cannot write key: %w", err)
	case len(text) > maxKeyBytes:
		return "", 0, fmt.Errorf("corral: key of %d bytes is longer than %d", len(text), maxKeyBytes)
	case text == "": // as with LocalKeys
		return "", k.Hash(key), nil
	}
	return text, k.HashText(text), nil
}

// LocalKeys returns the Keys of a cache with no store, whose texts are empty.
func LocalKeys[K comparable]() Keys[K] {
	seed := maphash.MakeSeed()
	return Keys[K]{
		Text: func(K) (string, error) { return "", nil },
		Hash: func(key K) uint64 { return maphash.Comparable(seed, key) },

		borrowed: borrowedParts(reflect.TypeFor[K](), 0),
	}
}

// NewKeys returns Keys that use custom, or if that is nil, K's natural text.
func NewKeys[K comparable](custom func(K) string) (Keys[K], error) {
	k := Keys[K]{seed: maphash.MakeSeed(), borrowed: borrowedParts(reflect.TypeFor[K](), 0)}
	k.Hash = func(key K) uint64 {
		text, _ := k.Text(key) // a key without text fails later, and has no copy to find
		return k.HashText(text)
	}
	var zero K
	_, marshals := any(&zero).(encoding.TextMarshaler)
	switch v := reflect.ValueOf(&zero).Elem(); {
	case custom != nil:
		k.Text = func(key K) (string, error) { return custom(key), nil }
	case v.Kind() == reflect.String:
		k.Text = func(key K) (string, error) { return reflect.ValueOf(&key).Elem().String(), nil }
	case v.CanInt() || v.CanUint():
		k.Text = func(key K) (string, error) { return string(appendInteger(make([]byte, 0, 20), key)), nil }
		k.Hash = func(key K) uint64 { return maphash.Bytes(k.seed, appendInteger(make([]byte, 0, 20), key)) }
	case marshals && !embedsMarshaler(v.Type()):
		k.Text = func(key K) (string, error) {
			text, err := any(&key).(encoding.TextMarshaler).MarshalText()
			return string(text), err
		}
	default:
		fields, err := newComposite(v.Type(), 0, v.Type().String())
		if err != nil {
			return k, err
		}
		k.Text = func(key K) (string, error) {
			out := keyWriter{text: make([]byte, 0, 64)}
			err := fields.write(&out, unsafe.Pointer(&key))
			return string(out.text), err
		}
		k.Hash = func(key K) uint64 {
			out := keyWriter{hashOnly: true}
			out.hash.SetSeed(k.seed)
			_ = fields.write(&out, unsafe.Pointer(&key)) // as above, Text reports it
			return out.hash.Sum64()
		}
	}
	return k, nil
}

// embedsMarshaler reports whether t's MarshalText may be promoted from a field
// that is only a part of it. Different keys would then have the same text.
func embedsMarshaler(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for field := range t.Fields() {
		if field.Anonymous && implements[encoding.TextMarshaler](field.Type) {
			return t.NumField() > 1 || field.Type.Kind() == reflect.Pointer || embedsMarshaler(field.Type)
		}
	}
	return false
}

func appendInteger[K comparable](text []byte, key K) []byte {
	v := reflect.ValueOf(&key).Elem()
	if v.CanInt() {
		return strconv.AppendInt(text, v.Int(), 10)
	}
	return strconv.AppendUint(text, v.Uint(), 10)
}

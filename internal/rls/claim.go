package rls

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

const jwtNamespace = "envoy.filters.http.jwt_authn"

// Struct and Value.
const (
	structField = 1<<3 | delimited

	valueNumber = 2<<3 | tag(protowire.Fixed64Type)
	valueString = 3<<3 | delimited
	valueBool   = 4<<3 | varint
	valueStruct = 5<<3 | delimited
	valueList   = 6<<3 | delimited
)

// appendClaim appends a claim as jwt_authn's claim_to_headers writes it, except that
// no number is rounded or padded. tokens has a payload for each provider. A map comes
// in any order, so of those that have the claim, the one with the least key counts.
func appendClaim(b, tokens []byte, name string) []byte {
	var provider string
	var claim []byte
	for f := fieldsOf(tokens); f.Next(); {
		if f.tag() != structField {
			continue
		}
		e := decodeEntry(f)
		if value := findClaim(bytesOf(e.Value), name); value != nil && (claim == nil || e.Key < provider) {
			provider, claim = e.Key, value
		}
	}
	f := fieldsOf(claim)
	if !f.Next() {
		return b
	}
	switch f.tag() {
	case valueString:
		return append(b, f.Bytes...)
	case valueBool:
		return strconv.AppendBool(b, f.Uint != 0)
	case valueNumber:
		number, decimals := math.Float64frombits(f.Uint), -1
		if number == math.Trunc(number) {
			decimals = 0
		}
		return strconv.AppendFloat(b, number, 'f', decimals, 64)
	case valueStruct, valueList:
		var value structpb.Value
		if proto.Unmarshal(claim, &value) == nil {
			encoded, _ := json.Marshal(value.AsInterface()) // a Value is always JSON
			return base64.StdEncoding.AppendEncode(b, encoded)
		}
	}
	return b
}

// findClaim returns the Value that a dotted name reaches within a Value, or nil. A
// key may have dots of its own, as URLs do, and then outranks a nested claim.
func findClaim(value []byte, name string) (claim []byte) {
	outer := fieldsOf(value)
	for f := fieldsOf(outer.find(valueStruct)); f.Next(); {
		if f.tag() != structField {
			continue
		}
		e := decodeEntry(f)
		switch rest, ok := strings.CutPrefix(name, e.Key); {
		case ok && rest == "":
			return bytesOf(e.Value)
		case ok && rest[0] == '.' && claim == nil:
			claim = findClaim(bytesOf(e.Value), rest[1:])
		}
	}
	return claim
}

package query

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

type pair struct {
	Key   string `query:",required"`
	Value *string
}

type input struct {
	VPCID string
	Count *int
	Ratio float64
	Dry   bool
	At    time.Time
	Blob  []byte
	Tags  []pair `query:"Tag"`
	Inner *struct{ Names []string }
}

func read(form string, ec2 bool) (in input, err error) {
	root, err := parseForm(form)
	if err == nil {
		err = decode(root, &in, ec2)
	}
	return in, err
}

func TestDecode(t *testing.T) {
	want := input{
		VPCID: "a b&c", Count: new(0), Ratio: 1.5, Dry: true, At: time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC), Blob: []byte("hi"),
		Tags: []pair{{Key: "two"}, {Key: "ten", Value: new("")}},
	}
	const form = "VpcId=a+b%26c&Count=0&Ratio=1.5&Dry=true&At=2030-01-31T12:00:00Z&Blob=aGk%3D&Tag.10.Key=ten&Tag.10.Value=&Tag.2.Key=two"
	for ec2, form := range map[bool]string{true: form, false: strings.ReplaceAll(form, "Tag.", "Tag.member.")} {
		if got, err := read(form, ec2); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", form, got, err)
		}
		if got, err := read("Tag=", ec2); err != nil || got.Tags != nil {
			t.Errorf("an empty list: got %+v, %v", got, err)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	for _, c := range []struct{ form, code, words string }{
		{"VpcID=x", "UnknownParameter", "did you mean VpcId"},
		{"Inner.Other=x", "UnknownParameter", "Inner.Other:"},
		{"Tag.1.Value=x", "MissingParameter", "Tag.1.Key: is required"},
		{"Tag.1.Key=", "MissingParameter", "Tag.1.Key: is required"},
		{"Count=x", "InvalidParameterValue", "Count: must be a whole number"},
		{"Count=2147483648", "InvalidParameterValue", "Count:"},
		{"Ratio=NaN", "InvalidParameterValue", "Ratio:"},
		{"Ratio=-Inf", "InvalidParameterValue", "Ratio:"},
		{"Dry=maybe", "InvalidParameterValue", "true or false"},
		{"At=noon", "InvalidParameterValue", "At:"},
		{"Blob=!", "InvalidParameterValue", "base64"},
		{"VpcId.1=x", "InvalidParameterValue", "takes one value"},
		{"Tag=x", "InvalidParameterValue", "takes a list"},
		{"Tag.0.Key=x", "InvalidParameterValue", "from 1 to 1000"},
		{"Tag.01.Key=x", "InvalidParameterValue", "from 1 to 1000"},
		{"Tag.1001.Key=x", "InvalidParameterValue", "from 1 to 1000"},
		{"Count=x&Dry=x", "InvalidParameterValue", "; Dry:"},
	} {
		_, err := read(c.form, true)
		if e, ok := errors.AsType[*Error](err); !ok || e.Code != c.code || !strings.Contains(e.Message, c.words) {
			t.Errorf("%s: got %#v, want %s with %q", c.form, err, c.code, c.words)
		}
	}
	_, err := read("Tag.1.Key=x", false)
	if e, ok := errors.AsType[*Error](err); !ok || e.Code != "ValidationError" || !strings.Contains(e.Message, "Tag.member.1") {
		t.Errorf("EC2's list in the plain dialect: got %#v", err)
	}
}

func TestUnreadableForms(t *testing.T) {
	for _, form := range []string{"a=%zz", "a=1&a=2", "a=%ff", strings.Repeat("a.", maxDepth) + "a=1"} {
		if _, err := parseForm(form); err == nil {
			t.Errorf("%q was read", form)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, form := range []string{"Tag.1.Key=a&Tag.1=", "Tag.member=&Tag.member.1.Key=a", "Inner.Names.3=x&Inner=", ".=&..="} {
		f.Add(form, true)
		f.Add(form, false)
	}
	f.Fuzz(func(t *testing.T, form string, ec2 bool) {
		in, err := read(form, ec2)
		if err == nil && slices.ContainsFunc(in.Tags, func(p pair) bool { return p.Key == "" }) {
			t.Errorf("%q passed without a required member", form)
		}
	})
}

func TestEncode(t *testing.T) {
	type shared struct{ VPCID string }
	reply := struct {
		shared
		Absent       string
		Kept         string `reply:"value,always"`
		Never        time.Time
		At           time.Time
		None, Empty  []string
		Groups       []string `reply:"groupSet>groupId"`
		Flags        []bool
		Nil, Pointer *int
	}{
		shared: shared{"<&>"}, At: time.Date(2030, 1, 31, 13, 0, 0, 0, time.FixedZone("", 3600)),
		Empty: []string{}, Groups: []string{"g"}, Flags: []bool{false}, Pointer: new(0),
	}
	for ec2, want := range map[bool]string{
		true: "<vpcId>&lt;&amp;&gt;</vpcId><value></value><at>2030-01-31T12:00:00.000Z</at><empty></empty>" +
			"<groupSet><groupId>g</groupId></groupSet><flags><item>false</item></flags><pointer>0</pointer>",
		false: "<VpcId>&lt;&amp;&gt;</VpcId><value></value><At>2030-01-31T12:00:00.000Z</At><Empty></Empty>" +
			"<groupSet><groupId>g</groupId></groupSet><Flags><member>false</member></Flags><Pointer>0</Pointer>",
	} {
		e := &encoder{ec2: ec2}
		if e.members(reply); e.String() != want {
			t.Errorf("got  %s\nwant %s", e, want)
		}
	}
}

func TestPageSurvivesDeletion(t *testing.T) {
	self := func(s string) string { return s }
	first, token, _ := Page([]string{"d", "b", "a", "c"}, self, "", 2)
	rest, next, ok := Page([]string{"d", "c"}, self, token, math.MaxInt)
	if got := strings.Join(slices.Concat(first, rest), ""); got != "abcd" || next != "" || !ok {
		t.Errorf("got %q, next %q, ok %v", got, next, ok)
	}
	if _, _, ok := Page([]string{"a"}, self, "bogus", 1); ok {
		t.Error("a foreign token was taken")
	}
}

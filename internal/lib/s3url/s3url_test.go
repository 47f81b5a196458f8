package s3url

import (
	"testing"
)

func TestParse(t *testing.T) {
	for location, want := range map[string]Object{
		"s3://b/a+b%20c": {"b", "a+b%20c", ""},
		"https://my.b.s3.amazonaws.com/d/a+b%2B?versionId=7":   {"my.b", "d/a b+", "7"},
		"https://b.s3.eu-west-1.amazonaws.com/k":               {"b", "k", ""},
		"https://b.s3-eu-west-1.amazonaws.com/k":               {"b", "k", ""},
		"https://b.s3.dualstack.cn-north-1.amazonaws.com.cn/k": {"b", "k", ""},
		"https://s3.us-east-1.amazonaws.com/b/d/k":             {"b", "d/k", ""},
		"https://s3.amazonaws.com/b":                           {},
		"https://b.s3.amazonaws.com.example.test/k":            {},
		"https://example.test/b.s3.amazonaws.com/k":            {},
	} {
		got, ok := Parse(location)
		if ok != (want != Object{}) || ok && got != want {
			t.Errorf("%s: got %+v, %t", location, got, ok)
		}
	}
}

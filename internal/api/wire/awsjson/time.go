package awsjson

import "time"

// Epoch is a time in the protocol's default form: seconds since 1970, to the millisecond.
func Epoch(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

package mask

import (
	"context"
	"fmt"
	"log/slog"
)

// Logger returns a logger that masks each message and attribute before it goes to another.
func (s *Set) Logger(next *slog.Logger) *slog.Logger { return slog.New(handler{next.Handler(), s}) }

type handler struct {
	slog.Handler
	set *Set
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	masked := slog.NewRecord(record.Time, record.Level, h.set.Text(record.Message), record.PC)
	record.Attrs(func(attr slog.Attr) bool {
		masked.AddAttrs(h.attr(attr))
		return true
	})
	return h.Handler.Handle(ctx, masked)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(h.attrs(attrs)), h.set}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.set}
}

func (h handler) attrs(attrs []slog.Attr) []slog.Attr {
	masked := make([]slog.Attr, len(attrs))
	for i, attr := range attrs {
		masked[i] = h.attr(attr)
	}
	return masked
}

func (h handler) attr(attr slog.Attr) slog.Attr {
	switch value := attr.Value.Resolve(); value.Kind() {
	case slog.KindGroup:
		attr.Value = slog.GroupValue(h.attrs(value.Group())...)
	case slog.KindString, slog.KindAny:
		text := fmt.Sprintf("%+v", value.Any())
		if masked := h.set.Text(text); masked != text {
			attr.Value = slog.StringValue(masked)
		}
	}
	return attr
}

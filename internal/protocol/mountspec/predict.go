package mountspec

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/stockscripts"
	"github.com/muster-hpc/muster/internal/protocol/userdata"
)

// maxValueBytes keeps variables that name each other from growing without end.
const maxValueBytes = 512

// Predict returns the mounts that user data, and scripts with their arguments,
// plainly ask for. Each command is a script's location and then its arguments.
// It reads text and runs nothing, so what a node reports after its boot is better.
func Predict(userData []byte, commands [][]string) []link.SharedMount {
	p := prediction{variables: map[string]string{}}
	text := strings.Join(userdata.Texts(userData), "\n")
	text = strings.NewReplacer("\\\r\n", " ", "\\\n", " ", `\t`, " ", `\n`, " ").Replace(text)
	for line := range strings.Lines(text) {
		p.readLine(line)
	}
	// What a shell has yet to fill in cannot be known.
	p.mounts = slices.DeleteFunc(p.mounts, func(m link.SharedMount) bool { return strings.ContainsAny(m.Target+m.Folder, "$`") })
	for _, command := range commands {
		if len(command) > 0 {
			p.readStockScript(stockscripts.Name(command[0]), command[1:])
		}
	}
	slices.SortFunc(p.mounts, ByTarget)
	return p.mounts
}

type prediction struct {
	variables map[string]string
	mounts    []link.SharedMount
}

func (p *prediction) add(typ, from, target, list string) {
	s, sourceErr := ParseSource(typ, from)
	o, optionsErr := ParseOptions(list)
	m := s.MountAt(path.Clean(Unescape(target)), o)
	if sourceErr != nil || optionsErr != nil || o.Remount || CheckMirrored(m) != nil {
		return
	}
	p.remove(m.Target)
	if len(p.mounts) < MaxMirrored {
		p.mounts = append(p.mounts, m)
	}
}

func (p *prediction) remove(target string) {
	p.mounts = slices.DeleteFunc(p.mounts, func(m link.SharedMount) bool { return m.Target == path.Clean(target) })
}

// readLine takes shell and YAML alike, by dropping the punctuation of both.
func (p *prediction) readLine(line string) {
	line, _, _ = strings.Cut(" "+line, " #")
	for command := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(";&|", r) }) {
		var words []string
		for word := range strings.FieldsFuncSeq(command, func(r rune) bool { return r <= ' ' || r == '[' || r == ']' }) {
			word = p.expand(strings.Trim(strings.Map(dropQuote, word), ","))
			if word != "" {
				words = append(words, word)
			}
		}
		p.readCommand(words)
	}
}

func dropQuote(r rune) rune {
	if r == '"' || r == '\'' {
		return -1
	}
	return r
}

// expand puts in the variables that were plainly assigned, and leaves a $ for any other.
func (p *prediction) expand(word string) string {
	if len(word) > maxValueBytes {
		return "$"
	}
	return os.Expand(word, func(name string) string { return cmp.Or(p.variables[name], "$") })
}

func (p *prediction) readCommand(words []string) {
	for i, word := range words {
		switch name, value, assigns := strings.Cut(word, "="); {
		case assigns && len(value) <= maxValueBytes:
			p.variables[name] = value
		case word == "mount", strings.HasSuffix(word, "bin/mount"):
			if p.readMount(words[i+1:]) {
				return
			}
		case word == "umount":
			p.remove(words[len(words)-1])
		case i >= 2 && slices.Contains(Types, word): // a line of fstab
			list := strings.Join(words[i+1:min(i+2, len(words))], "")
			if !strings.Contains(list, "noauto") || strings.Contains(list, "x-systemd.automount") {
				p.add(word, words[i-2], words[i-1], list)
			}
		}
	}
}

// readMount reports whether the arguments have a source and a target.
func (p *prediction) readMount(args []string) bool {
	const maxArgs = 16
	typ, list := typeNFS, "" // the type is mount's own guess for HOST:PATH
	var operands []string
	for i := 0; i < min(len(args), maxArgs); i++ {
		switch arg := args[i]; {
		case (arg == "-t" || arg == "--types") && i+1 < len(args):
			i++
			typ = args[i]
		case (arg == "-o" || arg == "--options") && i+1 < len(args):
			i++
			list += "," + args[i]
		case arg == "-r" || arg == "--read-only":
			list += ",ro"
		case !strings.HasPrefix(arg, "-"):
			operands = append(operands, arg)
		}
	}
	if len(operands) >= 2 && slices.Contains(Types, typ) {
		p.add(typ, operands[0], operands[1], list)
	}
	return len(operands) >= 2
}

func (p *prediction) readStockScript(name string, args []string) {
	flags := map[string]string{}
	for pair := range slices.Chunk(args, 2) {
		flags[pair[0]] = pair[len(pair)-1]
	}
	switch name {
	case "mount-efs":
		p.add(typeEFS, flags["--file-system-id"], flags["--mount-point"], flags["--options"])
	case "configure-efs-homes":
		p.add(typeEFS, flags["--efs-id"], cmp.Or(flags["--home-base"], "/home"), flags["--options"])
	case "mount-fsx-lustre":
		p.add(typeLustre, flags["--fsx-dns-name"]+"@tcp:/"+flags["--mount-name"], flags["--mount-point"], flags["--options"])
	}
}

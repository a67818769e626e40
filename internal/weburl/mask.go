package weburl

import (
	"regexp"
	"strings"
)

const (
	// maxMasked bounds the work of masking. No more of a URL than this is shown.
	maxMasked     = 512
	shortestToken = 16
)

var (
	// plainParameter matches what selects a page, and is no secret.
	plainParameter = regexp.MustCompile(`^(id|p|page|paged|page_id|cat|offset|limit)=\d{1,10}$`)
	// parameterName leaves out what is too long for a name, such as base64 before its padding.
	parameterName = regexp.MustCompile(`^[\w.\[\]%-]{1,20}=[^=]`)
	// slug matches lower-case words and short codes, as in blue-phone-128gb.html.
	slug = regexp.MustCompile(`^(([a-z]{1,15}|[a-z0-9]{1,7})([-_.]|$))+$`)
)

// MaskQuery returns the URL of a key, with * for the values of its parameters. Signed links and
// logins keep their secrets there.
func MaskQuery(key string) string { return mask(key, func(string) bool { return false }) }

// Mask is MaskQuery for a URL that may be private. It also hides the parts of the path that
// look like tokens or e-mail addresses.
func Mask(key string) string {
	return mask(key, func(segment string) bool {
		return len(segment) >= shortestToken && !slug.MatchString(segment) || strings.Contains(segment, "@") || strings.Contains(segment, "%40")
	})
}

func mask(key string, secret func(segment string) bool) string {
	host, target := Split(key)
	if len(target) > maxMasked { // cut between parts, since half a token may not look like one
		target = target[:strings.LastIndexAny(target[:maxMasked], "/?&")+1] + "*"
	}
	path, query, hasQuery := strings.Cut(target, "?")
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if name, _, hasParameters := strings.Cut(segment, ";"); secret(name) { // as in ;jsessionid=
			segments[i] = "*"
		} else if hasParameters {
			segments[i] = name + ";*"
		}
	}
	url := host + strings.Join(segments, "/")
	if !hasQuery {
		return url
	}
	parameters := strings.Split(query, "&")
	for i, parameter := range parameters {
		name, _, _ := strings.Cut(parameter, "=")
		switch {
		case plainParameter.MatchString(parameter):
		case parameterName.MatchString(parameter):
			parameters[i] = name + "=*"
		default:
			parameters[i] = "*"
		}
	}
	return url + "?" + strings.Join(parameters, "&")
}

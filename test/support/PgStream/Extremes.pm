# Extremes.pm: for each dialect, its types and the values at their edges.
package PgStream::Extremes;

use strict;
use warnings;

use Exporter 'import';

our @EXPORT_OK = qw(extremes);

sub quoted { my (@values) = @_; return map { "'$_'" } @values; }

# Values that ODBC cannot write.  Through it they are stored by the source's own SQL, and only read.
sub beyond { my (@values) = @_; return map { [ "'$_'", "'$_'" ] } @values; }

my @int2 = quoted(-32_768,                32_767);
my @int4 = quoted(-2_147_483_648,         2_147_483_647);
my @int8 = quoted('-9223372036854775808', '9223372036854775807');
my @real = quoted(qw(-3.4028235e38 1.1754944e-38 0.1 16777215));
my @double = quoted(qw(-1.7976931348623157e308 2.2250738585072014e-308 0.30000000000000004 9007199254740991));
my @strings = (q{' a''"\\?;{}% '}, q{U&'\00e9\4e16\+01F600'}, q{E'\t\r\n\x01'}, q{'X''41'''}, q{'007'});
my @text    = (q{''}, @strings, q{repeat(U&'\00e9x', 50000)});
my @bytes   = (q{''}, q{'\x00'}, q{'\x00ff275c3f'}, q{decode(repeat('00ff', 50000), 'hex')});
my @dates   = quoted(qw(0001-01-01 2000-02-29 9999-12-31));
my @stamps  = quoted('0001-01-01 00:00', '1999-12-31 23:59:59.000001', '9999-12-31 23:59:59.999999');
my @instants = map { s/'\z/+00'/r } @stamps;
my @flags   = qw(true false);
my @endless = beyond(qw(infinity -infinity));
my @uuids   = quoted('00112233-4455-6677-8899-aabbccddeeff');
my $nines   = '9' x 28 . '.' . '9' x 10;

# Each entry is a remote type, the local type that its values are compared in, and SQL for those values.
my @standard = (
	[ 'smallint',       'bigint',  @int2 ],
	[ 'integer',        'bigint',  @int4 ],
	[ 'decimal(15,4)',  'numeric', quoted(qw(-99999999999.9999 0.0001 0)) ],
	[ 'date',           'date',    @dates ]);
my @wide = (
	[ 'decimal(38,10)',   'numeric', quoted($nines, "-$nines", '0.0000000001') ],
	[ 'double precision', 'float8',  @double ]);

my %EXTREMES = (
	generic  => [ @standard, [ 'varchar(100)', 'text', @strings ] ],
	postgres => [
		@standard, @wide,
		[ 'bigint',      'bigint',      @int8 ],
		[ 'numeric',     'numeric',     quoted('1e500'), beyond(qw(NaN -1e-500)) ],
		[ 'real',        'real',        @real, quoted('1e-45'), beyond('NaN'), @endless ],
		[ 'float8',      'float8',      quoted('5e-324'), beyond('NaN'), @endless ],
		[ 'boolean',     'boolean',     @flags ],
		[ 'text',        'text',        @text ],
		[ 'bytea',       'bytea',       @bytes ],
		[ 'date',        'date',        beyond('4713-01-01 BC', '294276-12-31'), @endless ],
		[ 'timestamp',   'timestamp',   @stamps, beyond('4713-01-01 BC', '294276-12-31 23:59:59.999999'), @endless ],
		[ 'timestamptz', 'timestamptz', @instants, quoted('2021-10-31 01:30+05:45'), @endless ],
		[ 'time',        'time',        quoted(qw(00:00 23:59:59.999999 24:00)) ],
		[ 'timetz',      'timetz',      quoted('23:59:59.999999-15:59') ],
		[ 'interval',    'interval',    quoted('-178000000 years', '1 mon -2 days 00:00:00.000001') ],
		[ 'uuid',        'uuid',        @uuids ],
		[ 'jsonb',       'jsonb',       quoted('{"a": [1e100, null, "?"]}') ],
		[ 'int[]',       'int[]',       quoted('{}', '{{1,NULL},{3,4}}') ]
	],
	mysql => [
		@standard, @wide,
		[ 'tinyint',           'bigint',      quoted(-128, 127) ],
		[ 'int unsigned',      'bigint',      quoted(0,    4_294_967_295) ],
		[ 'bigint',            'bigint',      @int8 ],
		[ 'bigint unsigned',   'numeric',     quoted(0, '18446744073709551615') ],
		[ 'decimal(65,30)',    'numeric',     quoted('9' x 35 . '.' . '9' x 30) ],
		[ 'float',             'real',        @real ],
		[ 'bit(1)',            'boolean',     @flags ],
		[ 'bit(64)',           'bit(64)',     quoted('1' x 64, '0' x 63 . '1') ],
		[ 'varchar(100)',      'text',        @strings ],
		[ 'longtext',          'text',        @text ],
		[ 'longblob',          'bytea',       @bytes ],
		[ 'datetime(6)',       'timestamp',   @stamps ],
		[ 'timestamp(6) NULL', 'timestamptz', quoted('1970-01-01 00:00:01+00', '2038-01-19 03:14:07.999999+00') ],
		[ 'time(6)',           'interval',    quoted(qw(-838:59:59 838:59:59 00:00:00.000001)) ],
		[ 'year',              'bigint',      quoted(1901, 2155) ],
		[ "enum('a', 'b c')",  'text',        quoted('b c') ],
		[ 'json',              'jsonb',       quoted('{"a": [1, null, "?"]}') ]
	],
	sqlite => [
		@standard,
		[ 'INTEGER',    'bigint',    @int8 ],
		[ 'NUMERIC',    'numeric',   @int8,   quoted(qw(1e300 0.123456789012345)) ],
		[ 'REAL',       'float8',    @double, quoted('5e-324'), [ q{'infinity'}, '9e999' ] ],
		[ 'BOOLEAN',    'boolean',   @flags ],
		[ 'VARCHAR(1)', 'text',      @text ],
		[ '',           'text',      @strings ],
		[ 'BLOB',       'bytea',     @bytes ],
		[ 'DATETIME',   'timestamp', @stamps ]
	],
	sqlserver => [
		@standard, @wide,
		[ 'bigint',            'bigint',      @int8 ],
		[ 'real',              'real',        @real ],
		[ 'bit',               'boolean',     @flags ],
		[ 'nvarchar(max)',     'text',        @text ],
		[ 'varbinary(max)',    'bytea',       @bytes ],
		[ 'datetime2(6)',      'timestamp',   @stamps ],
		[ 'datetimeoffset(6)', 'timestamptz', @instants ],
		[ 'uniqueidentifier',  'uuid',        @uuids ]
	],
	oracle => [
		@standard, $wide[0],
		[ 'binary_double',  'float8',    @double ],
		[ 'nvarchar2(100)', 'text',      @strings ],
		[ 'raw(100)',       'bytea',     @bytes[ 1, 2 ] ],
		[ 'timestamp(6)',   'timestamp', @stamps ]
	],
	teradata => [
		@standard, @wide,
		[ 'bigint',                             'bigint',    @int8 ],
		[ 'varchar(100) character set unicode', 'text',      @strings ],
		[ 'varbyte(100)',                       'bytea',     @bytes[ 1, 2 ] ],
		[ 'timestamp(6)',                       'timestamp', @stamps ]
	]);

sub extremes { my ($dialect) = @_; return @{ $EXTREMES{$dialect} }; }

1;
